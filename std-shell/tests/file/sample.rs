//! A file of format version 1, which every later version must go on reading.

use std::fs;
use std::path::Path;

use tenure::dtype::{DType, Element, bf16, f16};
use tenure::file::{TensorWriter, Tensors};

use crate::support::{Outcome, create, fresh_path, open_reader, open_writer};

const SAMPLE: &[u8] = include_bytes!("version-1.tenure");

trait Visitor {
    fn visit<T: Element>(&mut self, name: &str, shape: &[usize], values: &[T]) -> Outcome;
}

fn visit_contents(visitor: &mut impl Visitor) -> Outcome {
    visitor.visit("bool", &[3], &[true, false, true])?;
    visitor.visit("u8", &[2], &[1, u8::MAX])?;
    visitor.visit("u16", &[2], &[2, u16::MAX])?;
    visitor.visit("u32", &[2], &[3, u32::MAX])?;
    visitor.visit("u64", &[2], &[4, u64::MAX])?;
    visitor.visit("i8", &[2], &[5, i8::MIN])?;
    visitor.visit("i16", &[2], &[6, i16::MIN])?;
    visitor.visit("i32", &[2], &[7, i32::MIN])?;
    visitor.visit("i64", &[2], &[8, i64::MIN])?;
    visitor.visit("f16", &[2], &[f16::ONE, f16::MAX])?;
    visitor.visit("bf16", &[2], &[bf16::ONE, bf16::MIN])?;
    visitor.visit("f32", &[2, 3], &[0.5f32, 1.5, 2.5, 3.5, 4.5, 5.5])?;
    visitor.visit("f64", &[], &[0.1f64])?;
    visitor.visit::<f32>("leer/空", &[4, 0], &[])
}

impl Visitor for TensorWriter {
    fn visit<T: Element>(&mut self, name: &str, shape: &[usize], values: &[T]) -> Outcome {
        self.insert(name, shape).map(|room| room.copy_from_slice(values))
    }
}

impl Visitor for Tensors {
    fn visit<T: Element>(&mut self, name: &str, shape: &[usize], values: &[T]) -> Outcome {
        let tensor = self.get(name)?;
        assert_eq!((tensor.shape(), tensor.values::<T>()?), (shape, values));
        Ok(())
    }
}

fn assert_whole(path: &Path) -> Outcome {
    let mut tensors = open_reader(path)?;
    assert_eq!(tensors.iter().len(), 14);
    for dtype in DType::ALL {
        assert_eq!(tensors.get(&dtype.to_string())?.dtype(), *dtype);
    }
    visit_contents(&mut tensors)?;
    tensors.verify()
}

#[test]
fn the_sample_opens_whole_and_can_be_updated() -> Outcome {
    let (_folder, path) = fresh_path();
    fs::write(&path, SAMPLE)?;
    assert_whole(&path)?;
    let mut writer = open_writer(&path)?;
    writer.visit("u8", &[2], &[1, u8::MAX])?;
    writer.commit()?;
    assert_whole(&path)
}

#[test]
fn the_writer_still_writes_version_1() -> Outcome {
    let (_folder, path) = fresh_path();
    let mut writer = create(&path)?;
    visit_contents(&mut writer)?;
    writer.commit()?;
    drop(writer);
    assert!(fs::read(&path)? == SAMPLE);
    Ok(())
}
