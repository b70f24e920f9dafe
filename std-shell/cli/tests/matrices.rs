//! `tenure matmul`, `tenure inspect` on Matrix Market files, and matrices that spill to a file.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::tempdir;
use tenure::arrays::{Array, save};
use tenure::cuda::Cuda;
use tenure::cuda::matrix::{Layout, Library};
use tenure::matrix_market;
use tenure_test_support::{Need, corpus};

fn tenure(folder: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenure"));
    command.args(arguments.split(' ')).current_dir(folder).output().unwrap()
}

fn answer(folder: &Path, arguments: &str) -> Value {
    let output = tenure(folder, &format!("{arguments} --json"));
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// A file's whole matrix, row by row.
fn values(text: &[u8]) -> Vec<f64> {
    let matrix = matrix_market::read(text).unwrap().into_matrix().unwrap();
    matrix.to_dense(Layout::RowMajor).unwrap().values().to_vec()
}

fn file(kind: &str, body: &str) -> String {
    format!("%%MatrixMarket matrix {kind}\n{}\n", body.replace(';', "\n"))
}

#[test]
fn every_kind_of_file_reads_as_its_whole_matrix() {
    for (kind, body, expected) in [
        (
            "coordinate real general",
            "2 2 4;2 1 .5;1 2 -1e1;2 1 2.5D-1;2 2 0",
            &[0.0, -10.0, 0.75, 0.0][..],
        ),
        ("coordinate integer symmetric", "2 2 2;2 1 3;2 2 +4", &[0.0, 3.0, 3.0, 4.0]),
        ("coordinate real symmetric", "2 2 1;1 2 3", &[0.0, 3.0, 3.0, 0.0]),
        ("coordinate integer skew-symmetric", "2 2 2;2 1 3;1 1 0", &[0.0, -3.0, 3.0, 0.0]),
        ("coordinate pattern general", "1 3 2;1 3;1.0 1.000e+00", &[1.0, 0.0, 1.0]),
        ("coordinate real general", "0 0 0", &[]),
        ("array real general", "2 3;1;2;3;4;5;inf", &[1.0, 3.0, 5.0, 2.0, 4.0, f64::INFINITY]),
        ("array integer symmetric", "2 2;1;2;3", &[1.0, 2.0, 2.0, 3.0]),
        (
            "array real skew-symmetric",
            "3 3;1;2;3",
            &[0.0, -1.0, -2.0, 1.0, 0.0, -3.0, 2.0, 3.0, 0.0],
        ),
    ] {
        let clean = file(kind, body);
        let utf16: Vec<u8> =
            format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let typed = format!(
            "A title\n\n{}",
            clean.replace(' ', " \t").replace('\n', " % a note\r\n\r\n  ")
        );
        for text in
            [clean.trim_end().as_bytes(), &utf16, typed.as_bytes(), clean.to_uppercase().as_bytes()]
        {
            assert_eq!(values(text), expected, "{}", String::from_utf8_lossy(text));
        }
    }
}

#[test]
fn a_malformed_file_is_refused_with_its_line_and_the_cause() {
    let general = |body| file("coordinate real general", body);
    for (text, expected) in [
        (String::new(), "line 1: a Matrix Market file starts with"),
        (file("coordinate complex general", ""), r#"line 1: the banner has "complex" where"#),
        (file("array pattern general", ""), r#"line 1: the banner has "pattern" where"#),
        (
            file("coordinate real", ""),
            r#"line 1: the banner has "" where it should have `general`"#,
        ),
        (general("% only a note"), "line 2: the file ends before the line that gives its size"),
        (general("2 2"), r#"line 2: the line is "2 2"; it should hold the numbers of rows"#),
        (general("-2 2 0"), r#"line 2: "-2" is not a whole number"#),
        (general("2147483648 2 0"), "line 2: 2147483648 rows are too many"),
        (general("9 9 2147483648"), "line 2: 2147483648 entries are too many"),
        (
            general("9 9 2147483647;1 1 1"),
            "line 3: the file ends after 1 of the 2147483647 entries",
        ),
        (general("2 2 1;1 1 1;2 2 1"), "line 4: there are more than the 1 entries"),
        (general("2 2 1;0 1 1"), "line 3: there is no row 0: they count from 1 to 2"),
        (general("2 2 1;1 3 1"), "line 3: there is no column 3"),
        (
            general("2 2 1;1 1"),
            "line 3: the line is \"1 1\"; it should hold a row, a column and a value",
        ),
        (general("2 2 1;1 1 1 0"), "line 3: the line is \"1 1 1 0\""),
        (general("2 2 1;1 1 1,5"), "line 3: \"1,5\" is not a number"),
        (general("2 2 1;1 1 1e999"), "line 3: \"1e999\" is not within the range of f64"),
        (
            file("coordinate real symmetric", "2 3 0"),
            "line 2: a symmetric or skew-symmetric matrix is square",
        ),
        (
            file("coordinate real symmetric", "2 2 2;1 2 1;2 1 1"),
            "line 4: both (2, 1) and (1, 2) are listed",
        ),
        (
            file("coordinate real skew-symmetric", "2 2 1;1 1 1"),
            "line 3: a skew-symmetric matrix has only zeros",
        ),
        (
            file("array real general", "2 2;1 2;3 4"),
            "line 3: the line is \"1 2\"; it should hold one value",
        ),
        (
            file("array real symmetric", "2000000000 2000000000;1"),
            "line 3: the file ends after 1 of",
        ),
    ] {
        let message = matrix_market::read(text.as_bytes()).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn files_of_any_format_multiply_into_any_format() -> Result<()> {
    let temporary = tempdir()?;
    let folder = temporary.path();
    fs::write(folder.join("swap.txt"), file("coordinate pattern symmetric", "2 2 1;2 1"))?;
    save(folder.join("wide.npy"), &[Array::new("", &[2, 3], &[1.0f32, 2.0, 0.0, 0.0, 0.0, 2.0])?])?;
    save(folder.join("vector.bin"), &[Array::new("", &[2], &[3u8, 4])?])?;

    let json = answer(folder, "matmul swap.txt wide.npy --on simulated -o c.mtx");
    let keys =
        ["rows", "cols", "nnz", "frobenius", "evictions", "dtype", "device"].map(|key| &json[key]);
    assert_eq!(json!(keys), json!([2, 3, 3, 3.0, 0, "f64", "simulated device"]));
    assert_eq!(values(&fs::read(folder.join("c.mtx"))?), [0.0, 0.0, 2.0, 1.0, 2.0, 0.0]);

    answer(folder, "matmul vector.bin wide.npy --on simulated --dtype bf16 -o c.safetensors");
    let array = &answer(folder, "inspect c.safetensors")["arrays"][0];
    assert_eq!(json!([array["shape"], array["first"]]), json!([[1, 3], [3.0, 6.0, 8.0]]));
    answer(folder, "matmul swap.txt swap.txt --on simulated -o c.npy");
    assert_eq!(answer(folder, "inspect c.npy")["arrays"][0]["first"], json!([1.0, 0.0, 0.0]));

    // Its row offsets alone would take 8 GB.
    fs::write(
        folder.join("vast.mtx"),
        file("coordinate real general", "2000000000 7 2;5 1 3e200;9 7 4e200"),
    )?;
    let json = answer(folder, "inspect vast.mtx");
    assert_eq!(json!([json["rows"], json["cols"], json["nnz"]]), json!([2_000_000_000, 7, 2]));
    assert!((json["frobenius"].as_f64().unwrap() / 5e200 - 1.0).abs() < 1e-15);
    Ok(())
}

#[test]
fn a_refusal_names_the_cause_and_writes_nothing() -> Result<()> {
    let temporary = tempdir()?;
    let folder = temporary.path();
    fs::write(folder.join("a.mtx"), file("coordinate real general", "2 2 1;1 1 1"))?;
    fs::write(folder.join("cut.mtx"), file("array real general", "2 2;1"))?;
    let (one, cube) =
        (Array::new("one", &[1, 1], &[1.0])?, Array::new("cube", &[1, 1, 1], &[1.0])?);
    save(folder.join("one.npy"), std::slice::from_ref(&one))?;
    save(folder.join("cube.npy"), std::slice::from_ref(&cube))?;
    save(folder.join("two.npz"), &[one, cube])?;
    for (arguments, cause) in [
        ("a.mtx one.npy -o c.mtx", "cannot multiply a 2 x 2 and a 1 x 1 matrix"),
        ("a.mtx cut.mtx", "cut.mtx: line 3: the file ends after 1 of the 4 entries"),
        ("a.mtx b.mtx", "cannot open b.mtx"),
        ("a.mtx b.tar.gz", "take the .mtx out with `tar -xzf`"),
        ("cube.npy a.mtx", "cube.npy: its shape is [1, 1, 1]"),
        ("two.npz a.mtx", "it holds 2 arrays"),
        ("a.mtx a.mtx -o c.csv", "end its name in .mtx"),
        ("a.mtx a.mtx -o missing/c.mtx", "cannot write missing/c.mtx"),
        ("a.mtx a.mtx --dtype f16", "holds f32 or f64, not f16"),
        ("a.mtx a.mtx --dtype u8", "choose f64, f32, f16 or bf16"),
        ("a.mtx a.mtx --limit 100 -o c.mtx", "more bytes are needed within 100"),
    ] {
        let output = tenure(folder, &format!("matmul --on simulated {arguments}"));
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{message}");
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(fs::read_dir(folder)?.count(), 5);
    Ok(())
}

#[test]
fn doctor_says_where_it_looked_for_the_libraries() -> Result<()> {
    let folder = tempdir()?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenure"));
    let output =
        command.args(["doctor", "--json"]).env("TENURE_CUDA_LIBRARIES", folder.path()).output()?;
    let libraries = &serde_json::from_slice::<Value>(&output.stdout)?["cuda"]["libraries"];
    for (at, name) in ["cuBLAS", "cuSPARSE"].into_iter().enumerate() {
        assert_eq!((&libraries[at]["name"], &libraries[at]["file"]), (&json!(name), &Value::Null));
        assert!(
            libraries[at]["tried"][0]
                .as_str()
                .unwrap()
                .starts_with(folder.path().to_str().unwrap())
        );
    }
    Ok(())
}

#[test]
fn the_public_matrices_and_their_squares_are_what_scipy_found() {
    let Some(corpus) = corpus() else { return };
    let mut devices = vec!["simulated"];
    if Cuda::count().is_ok() && Library::Cublas.find().and(Library::Cusparse.find()).is_ok() {
        devices.push("cuda");
    } else {
        Need::Cuda.is_missing("there is no GPU with cuBLAS and cuSPARSE");
    }
    let folder = corpus.join("matrices");
    let table = fs::read_to_string(folder.join("expected.tsv")).unwrap();
    let mut lines = table.lines().map(|line| line.split('\t'));
    let (columns, mut evictions) = (lines.next().unwrap(), 0);
    for cells in lines {
        let row: HashMap<_, _> = columns.clone().zip(cells).collect();
        let (name, expected) = (row["file"], |column: &str| row[column].parse::<f64>().unwrap());
        let json = answer(&folder, &format!("inspect {name}"));
        for key in ["rows", "cols", "nnz", "stored", "sum", "frobenius"] {
            let error = (json[key].as_f64().unwrap() - expected(key)).abs();
            assert!(error <= 1e-12 * expected("frobenius"), "{name}: {key} in {json}");
        }
        for device in devices.iter().filter(|_| row["aa_nnz"] != "NA") {
            for limit in ["64MiB", "24KiB"] {
                let json =
                    answer(&folder, &format!("matmul {name} {name} --on {device} --limit {limit}"));
                let norm = json["frobenius"].as_f64().unwrap();
                assert!((norm / expected("aa_frobenius") - 1.0).abs() < 1e-12, "{name}: {json}");
                // Whether a sum cancels exactly depends on the order of its terms.
                let (least, most) = (expected("aa_nnz"), expected("aa_nnz_structural"));
                assert!(
                    (json["nnz"].as_f64().unwrap() - least).abs() <= most - least,
                    "{name}: {json}"
                );
                evictions += json["evictions"].as_u64().unwrap();
            }
        }
    }
    assert!(evictions > 0);
}

#[test]
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn past_the_host_budget_matrices_spill_to_a_file_and_survive_any_failed_call() -> Result<()> {
    use tenure::cuda::Simulated;
    use tenure::cuda::matrix::{MatrixPool, State};
    for successes in 0.. {
        let device = Simulated::new(tenure::GIB);
        let backing = tenure::file::MappedFile::temporary(env::temp_dir())?;
        // Two matrices of an odd size fit on the device, and one in page-locked memory.
        let builder = MatrixPool::builder().limit(24).host_budget(12).spill_to(backing)?;
        let pool = builder.build(device.clone())?;
        let mut all = [1.0f32, 2.0, 3.0, 4.0].map(|value| pool.dense([3, 1], &[value; 3]).unwrap());
        let before = device.usage().calls;
        device.fail_after(successes);
        let errors = all.iter_mut().filter_map(|matrix| matrix.write().err()).count();
        let has_failed = device.usage().calls > before + successes;
        device.fail_after(u64::MAX);
        for (matrix, value) in all.iter().zip(1..) {
            assert_eq!(matrix.host()?.values(), [value as f32; 3], "call {successes}");
        }
        let spilled = all.iter().filter(|matrix| matrix.state().contains(State::SPILLED)).count();
        assert_eq!((spilled, pool.holdings().spilled_bytes), (3, 36));
        drop(all);
        assert_eq!((pool.holdings().spilled_bytes, pool.holdings().pinned_bytes), (0, 0));
        if !has_failed {
            assert!(errors == 0 && successes > 10);
            break;
        }
    }
    Ok(())
}

#[test]
fn mostly_empty_rows_cost_nothing_and_files_may_be_gzipped() {
    let folder = tempdir().unwrap();
    let body = "2000000000 2000000000 3;1 1 2;50000000 1 3;2000000000 2000000000 4";
    fs::write(folder.path().join("a.mtx"), file("coordinate real general", body)).unwrap();
    let product =
        answer(folder.path(), "matmul a.mtx a.mtx --on simulated --limit 1MiB -o b.mtx.gz");
    assert_eq!([&product["rows"], &product["nnz"]], [2_000_000_000, 3]);
    let packed = fs::read(folder.path().join("b.mtx.gz")).unwrap();
    assert_eq!(packed[..2], [0x1f, 0x8b]);
    let entries = matrix_market::read(&packed[..]).unwrap().into_entries();
    assert_eq!(entries, [(0, 0, 4.0), (49_999_999, 0, 6.0), (1_999_999_999, 1_999_999_999, 16.0)]);
    assert_eq!(answer(folder.path(), "inspect b.mtx.gz")["sum"], 26.0);
    assert!(
        matrix_market::read(&packed[..packed.len() - 1])
            .unwrap_err()
            .to_string()
            .contains("cut off")
    );

    fs::write(
        folder.path().join("tall.mtx"),
        file("coordinate real general", "70000 1 1;69999 1 3"),
    )
    .unwrap();
    fs::write(folder.path().join("row.mtx"), file("array real general", "1 2;5;7")).unwrap();
    answer(folder.path(), "matmul tall.mtx row.mtx --on simulated -o c.mtx");
    let dense = values(&fs::read(folder.path().join("c.mtx")).unwrap());
    assert_eq!((dense.len(), &dense[139_996..]), (140_000, &[15.0, 21.0, 0.0, 0.0][..]));
}

#[test]
fn the_limit_that_a_refusal_suggests_works() {
    let folder = tempdir().unwrap();
    fs::write(
        folder.path().join("a.mtx"),
        file("coordinate real general", "2 2 3;1 1 2;2 1 3;2 2 4"),
    )
    .unwrap();
    let refusal = tenure(folder.path(), "matmul a.mtx a.mtx --on simulated --limit 10").stderr;
    let option = str::from_utf8(&refusal).unwrap().split('`').nth(1).unwrap();
    assert_eq!(
        answer(folder.path(), &format!("matmul a.mtx a.mtx --on simulated {option}"))["nnz"],
        3
    );
}
