//! `tenure convert`, and `tenure inspect` on array files, run as a user runs them.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use tenure::arrays::{Array, save};
use tenure::dtype::bf16;

fn tenure(folder: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenure"));
    command.args(arguments.split(' ')).current_dir(folder).output().unwrap()
}

fn answer(folder: &TempDir, arguments: &str) -> Value {
    let output = tenure(folder.path(), &format!("{arguments} --json"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn folder_with_a_model() -> Result<TempDir> {
    let folder = tempdir()?;
    let weights = Array::new("weights", &[2, 2], &[0.5f32, -1.0, 2.0, 400.0])?;
    save(folder.path().join("model.safetensors"), &[weights, Array::new("b", &[], &[bf16::ONE])?])?;
    Ok(folder)
}

#[test]
fn an_array_goes_through_every_format() -> Result<()> {
    let folder = folder_with_a_model()?;
    answer(&folder, "convert model.safetensors a.npz --dtype f64");
    answer(&folder, "convert a.npz a.bin --array weights");
    let converted = answer(&folder, "convert a.bin a.npy");
    assert_eq!(converted, json!({ "file": "a.npy", "format": "npy", "data_bytes": 32 }));
    let expected = json!([{
        "name": "arr_0", "dtype": "f64", "shape": [2, 2], "count": 4, "sum": 401.5,
        "first": [0.5, -1.0, 2.0]
    }]);
    assert_eq!(answer(&folder, "inspect a.npy")["arrays"], expected);

    answer(&folder, "convert a.npy a.npy --dtype u8");
    fs::rename(folder.path().join("a.npy"), folder.path().join("misnamed.bin"))?;
    let json = answer(&folder, "inspect misnamed.bin");
    assert_eq!((&json["format"], &json["arrays"][0]["sum"]), (&json!("npy"), &json!(257)));
    Ok(())
}

#[test]
fn a_refusal_names_the_way_out_and_writes_nothing() -> Result<()> {
    let folder = folder_with_a_model()?;
    let model = fs::read(folder.path().join("model.safetensors"))?;
    fs::write(folder.path().join("cut"), &model[..model.len() - 1])?;
    fs::write(folder.path().join("empty.bin"), "")?;
    for (arguments, code, cause) in [
        ("convert model.safetensors a.npy", 1, r#"one of ["weights", "b"] with `--array`"#),
        ("convert model.safetensors a.npz", 1, "add `--dtype f32`"),
        ("convert model.safetensors a.bin --array c", 1, r#"no array named "c""#),
        ("convert model.safetensors model.safetensors --array b", 1, "would lose the others"),
        ("convert model.safetensors a.txt", 1, ".safetensors"),
        ("convert model.safetensors missing/a.safetensors", 1, "missing/a.safetensors"),
        ("convert model.safetensors a.npz --dtype f33", 2, "f33"),
        ("convert cut a.safetensors", 1, &format!("byte {}: it is cut off", model.len() - 2)),
        ("inspect empty.bin", 1, "byte 0: it is cut off"),
    ] {
        let output = tenure(folder.path(), arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(code), 0), "{message}");
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(fs::read_dir(&folder)?.count(), 3);
    Ok(())
}

#[test]
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn a_workspace_file_can_be_converted() -> Result<()> {
    let folder = tempdir()?;
    // SAFETY: the folder is this test's own.
    let mut writer = unsafe { tenure::file::TensorWriter::create(folder.path().join("model")) }?;
    writer.insert("counts", &[2])?.copy_from_slice(&[u64::MAX - 1, 1]);
    writer.commit()?;
    answer(&folder, "convert model a.npz");
    assert_eq!(
        answer(&folder, "inspect a.npz")["arrays"],
        answer(&folder, "inspect model")["arrays"]
    );
    Ok(())
}

/// Linux counts the heap against `ulimit -d`, but not a file that is mapped for reading.
#[test]
#[cfg(target_os = "linux")]
fn a_file_larger_than_the_heap_is_transposed_and_converted() -> Result<()> {
    let folder = tempdir()?;
    let text = "{'descr': '>f8', 'fortran_order': True, 'shape': (2048, 4096)}";
    let header = [b"\x93NUMPY\x01\x00", &[text.len() as u8, 0][..], text.as_bytes()].concat();
    let path = folder.path().join("large.npy");
    fs::write(&path, &header)?;
    fs::File::options().write(true).open(path)?.set_len(header.len() as u64 + (64 << 20))?;

    let script = "ulimit -d 32768 && exec \"$0\" convert large.npy large.bin --dtype u8";
    let mut limited = Command::new("sh");
    limited.args(["-c", script, env!("CARGO_BIN_EXE_tenure")]).current_dir(&folder);
    let output = limited.output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(answer(&folder, "inspect large.bin")["arrays"][0]["shape"], json!([2048, 4096]));
    Ok(())
}
