//! What views and tensors do with their elements, and what they refuse.

use std::mem::MaybeUninit;

use tenure_core::convert::{self, ConvertError, Scalar};
use tenure_core::dtype::{DType, bf16, f16};
use tenure_core::view::{AnyView, AnyViewMut, Place, Tensor, View, ViewError, ViewMut};
use tenure_core::{Arena, Error, StaticArena};

/// Above 2^53, so a detour through `f64` would change it.
const LARGE: u64 = u64::MAX - 2;

macro_rules! assert_refused {
    ($outcome:expr, $error:pat) => {{
        use ViewError::*;
        let refusal = $outcome.err();
        assert!(matches!(refusal, Some($error)), "{refusal:?}");
    }};
}

fn flat<T: tenure_core::dtype::Element>(values: &[T]) -> View<'_, T> {
    values.into()
}

#[test]
fn sizes_that_wrap_are_refused_at_any_pointer_width() {
    let root = 1 << (usize::BITS / 2);
    let half = usize::MAX / 2 + 1;
    for shape in [&[root, root][..], &[0, root, root], &[root, root, 0], &[half], &[half, 2]] {
        assert_refused!(View::<u8>::new(&[], shape), Overflow);
        assert_refused!(flat::<u8>(&[]).reshape(shape), Overflow);
    }
    let values = [0u32; 4];
    assert_refused!(View::with_strides(&values, 0, &[half / 4], &[0]), Overflow);
    assert_refused!(View::with_strides(&values, 0, &[3], &[half]), Overflow);
    assert_refused!(View::with_strides(&values, 0, &[2, 2], &[half, half]), Overflow);
    assert_refused!(View::with_strides(&values, usize::MAX, &[1], &[1]), Overflow);
    assert_refused!(flat(&values).strided(1, 3, half), Overflow);
    assert_refused!(flat(&values).slice(0, ..=usize::MAX), Overflow);
    assert_refused!(AnyView::from(flat(&values)).read_bytes(usize::MAX, &mut [0; 4]), Overflow);

    let arena = StaticArena::<64>::new();
    assert_eq!(arena.zeros::<f32>([half / 4]).unwrap_err(), Error::View(ViewError::Overflow));
    assert_eq!(arena.zeros_any(DType::U8, [root, root]).unwrap_err(), ViewError::Overflow.into());
    assert_eq!(arena.used(), 0);
}

#[test]
fn strides_that_are_never_followed_may_be_huge() {
    let values = [1u16, 2];
    let row = View::with_strides(&values, 0, &[1, 2], &[usize::MAX, 1]).unwrap();
    assert_eq!(row.step_by(0, 7).unwrap().as_slice(), Some(&values[..]));
    assert_eq!(row.split_at(0, 1).unwrap().1.as_slice(), Some(&[][..]));
    assert_eq!(row.step_by(1, usize::MAX).unwrap().to_string(), "[1]");
    let empty = View::with_strides(&values, 2, &[5, 0], &[usize::MAX; 2]).unwrap();
    assert_refused!(empty.get(&[4, 0]), BadIndex { index: 0, len: 0, .. });
    assert_eq!(empty.select(0, 4).unwrap().iter().count(), 0);
    assert_refused!(View::with_strides(&values, 3, &[0], &[1]), BadRange { .. });
}

#[test]
fn ranks_from_0_to_32_work() {
    assert_eq!(View::new(&[5u8], &[]).unwrap().get(&[]), Ok(5));
    let mut shape = [1; 32];
    (shape[0], shape[31]) = (2, 3);
    let deep = View::new(&[0u8, 1, 2, 3, 4, 5], &shape).unwrap();
    assert_eq!(deep.transpose().to_string(), "[0,3,1,4,2,5]");
    assert_refused!(View::new(&[0u8], &[1; 33]), TooManyAxes(33));
}

#[test]
fn each_bad_argument_has_its_own_error() {
    let matrix = View::new(&[0u8; 6], &[2, 3]).unwrap();
    assert_refused!(View::new(&[0u8; 6], &[5]), LengthMismatch { expected: 5, found: 6, .. });
    assert_refused!(View::with_strides(&[0u8; 6], 0, &[2], &[]), RankMismatch { .. });
    assert_refused!(matrix.get(&[0]), RankMismatch { rank: 2, found: 1, .. });
    assert_refused!(matrix.get(&[0, 3]), BadIndex { index: 3, len: 3, .. });
    assert_refused!(matrix.slice(2, ..), NoSuchAxis { axis: 2, rank: 2, .. });
    assert_refused!(matrix.strided(2, 3, 2), BadRange { start: 2, end: 7, len: 6, .. });
    assert_refused!(matrix.step_by(0, 0), ZeroStep);
    assert_refused!(matrix.permute(&[1, 1]), RepeatedAxis(1));
    assert_refused!(matrix.transpose().reshape(&[6]), NeedsCopy);
    assert_refused!(matrix.copy_to_bytes(&mut [0; 5]), LengthMismatch { .. });
    assert_refused!(AnyView::from(matrix).typed::<i8>(), TypeMismatch { .. });
    assert_refused!(AnyView::from_bytes(DType::F32, &[0; 6], &[1]), PartialElement { .. });
    assert_refused!(View::<bool>::from_bytes(&[1, 0, 2], &[3]), BadBool(2));
    assert_refused!(AnyViewMut::with_strides(DType::U8, &mut [0; 6], 0, &[2], &[0]), Overlap);
}

#[test]
fn views_make_the_error_no_larger_and_give_it_no_destructor() {
    assert_eq!(size_of::<Error>(), size_of::<tenure_core::handle::Stale>());
    assert!(!std::mem::needs_drop::<Error>());
}

#[test]
fn misaligned_bytes_cannot_be_typed_but_can_be_copied() {
    let mut words = [0u64; 4];
    let memory: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
    for start in 0..=8 {
        let bytes = &mut memory[start..start + 16];
        let mut any = AnyViewMut::from_bytes(DType::U64, bytes, &[2]).unwrap();
        any.fill(LARGE);
        any.put(&[0], start as u8).unwrap();
        let mut copy = [0u64; 2];
        any.view().convert_to(&mut copy).unwrap();
        assert_eq!(copy, [start as u64, LARGE]);
        assert_eq!(any.view().get(&[1]), Ok(Scalar::U64(LARGE)));

        let expected = if start % align_of::<u64>() == 0 {
            Ok(LARGE)
        } else {
            Err(ViewError::Misaligned(DType::U64))
        };
        assert_eq!(View::from_bytes(bytes, &[2]).and_then(|view| view.get(&[1])), expected);
        assert_eq!(ViewMut::from_bytes(bytes, &[2]).and_then(|v| v.view().get(&[1])), expected);
        assert_eq!(View::<u64>::from_bytes(&bytes[..0], &[0]).unwrap().as_slice(), Some(&[][..]));
    }
}

#[test]
fn a_view_of_a_view_knows_its_place_in_the_root() {
    let values = [0i32; 10];
    let inner = flat(&values).slice(0, 2..).unwrap().slice(0, 3..3).unwrap();
    assert_eq!((inner.offset(), inner.len(), inner.root().len()), (5, 0, 40));
    assert!(std::ptr::eq(inner.root(), flat(&values).root()));
}

#[test]
fn single_elements_convert_both_ways() {
    let mut values = [0u8; 2];
    let mut view = ViewMut::from(&mut values[..]);
    view.put(&[0], 300.7).unwrap();
    view.put(&[1], true).unwrap();
    assert_eq!((view.view().get_as(&[0]), view.view().get_as(&[1])), (Ok(255.0f32), Ok(1i64)));
    assert_eq!(AnyView::from(flat(&[LARGE])).get_as(&[0]), Ok(LARGE as f64));

    let mut flags = [false];
    AnyViewMut::from(ViewMut::from(&mut flags[..])).put(&[0], -0.5).unwrap();
    assert_eq!(flags, [true]);
}

#[test]
fn strided_conversion_equals_contiguous_for_every_pair_of_types() {
    // More than one block on the stack, with runs that end inside blocks.
    let (rows, columns) = if cfg!(miri) { (2, 3) } else { (37, 19) };
    let seeds: Vec<f64> = (0..rows * columns).map(|i| (i as f64 - 99.0).powi(3) / 7.0).collect();
    for (&from, &to) in DType::ALL.iter().flat_map(|a| DType::ALL.iter().map(move |b| (a, b))) {
        let mut source = vec![0; seeds.len() * from.size()];
        convert::bytes(DType::F64, bytemuck::cast_slice(&seeds), from, &mut source).unwrap();
        let source = AnyView::from_bytes(from, &source, &[rows, columns]).unwrap().transpose();
        let mut packed = vec![0; source.len() * from.size()];
        source.copy_to_bytes(&mut packed).unwrap();
        let mut expected = vec![0; seeds.len() * to.size()];
        let fits = convert::try_bytes(from, &packed, to, &mut expected);
        convert::bytes(from, &packed, to, &mut expected).unwrap();

        let mut memory = vec![0; 2 * expected.len()];
        let mut target =
            AnyViewMut::with_strides(to, &mut memory, 1, &[seeds.len()], &[2]).unwrap();
        assert_eq!(target.try_convert_from(source), fits.map_err(ViewError::from));
        assert!(fits.is_ok() || target.view().iter().all(|value| !value.cast::<bool>()));
        target.convert_from(source).unwrap();
        let gap = vec![0; to.size()];
        let spaced = expected.chunks(to.size()).flat_map(|element| [&gap, element].concat());
        assert!(memory.iter().copied().eq(spaced), "{from} to {to}");
    }
}

#[test]
fn a_checked_conversion_names_the_position_and_writes_nothing() {
    let matrix = View::new(&[1.0f32, 2.0, 300.0, 4.0], &[2, 2]).unwrap();
    for (source, position) in [(matrix, 2), (matrix.transpose(), 1)] {
        let mut values = [9u8; 4];
        let mut target = ViewMut::from(&mut values[..]);
        let typed = target.try_convert_from(source);
        assert_eq!(AnyViewMut::from(target).try_convert_from(source.into()), typed);
        let Err(ViewError::Convert(ConvertError::OutOfRange(cause))) = typed else { panic!() };
        assert_eq!((cause.index, values), (Some(position), [9; 4]));
    }
    let mut values = [0i16; 4];
    ViewMut::from(&mut values[..]).try_convert_from(matrix.transpose()).unwrap();
    assert_eq!(values, [1, 300, 2, 4]);
}

/// Runs the same calls through both kinds of view, contiguous and transposed.
macro_rules! writes {
    (|$view:ident| $calls:block gives $expected:expr) => {
        for strides in [[3, 1], [1, 2]] {
            let (mut typed, mut any) = ([0u64; 6], [0u64; 6]);
            let mut $view = ViewMut::with_strides(&mut typed, 0, &[2, 3], &strides).unwrap();
            $calls
            assert!($view.view().iter().eq(&$expected), "{}", $view);
            let view = ViewMut::with_strides(&mut any, 0, &[2, 3], &strides).unwrap();
            let mut $view = AnyViewMut::from(view);
            $calls
            assert_eq!(any, typed);
        }
    };
}

#[test]
fn fills_and_slices_reach_only_their_positions() {
    writes!(|view| {
        view.fill(1u64);
        view.fill_from(4, LARGE).unwrap();
        view.fill_from(6, 9u64).unwrap();
        view.write(1, &[2.9f32, -3.0]).unwrap();
        view.write::<u8>(6, &[]).unwrap();
        assert_refused!(view.fill_from(7, 9u64), BadRange { .. });
        assert_refused!(view.write(5, &[9, 9]), BadRange { start: 5, end: 7, len: 6, .. });
    } gives [1, 2, 0, 1, LARGE, LARGE]);
}

#[test]
fn a_scatter_checks_every_position_before_it_writes() {
    writes!(|view| {
        view.scatter(&[5, 1, 5], &[1, LARGE, 3]).unwrap();
        assert_refused!(view.scatter(&[0, 6], &[9, 9]), BadIndex { index: 6, .. });
        assert_refused!(view.scatter(&[0, 1], &[9]), LengthMismatch { .. });
        assert_refused!(view.scatter(&[0; 7], &[9; 7]), BadRange { .. });
    } gives [0, LARGE, 0, 0, 0, 3]);
}

#[test]
#[allow(clippy::useless_conversion)]
fn a_concatenation_checks_its_total_before_it_writes() {
    let values = [1, 2, 3, 4, 5, 6, LARGE];
    let part = |start, count, step| flat(&values).strided(start, count, step).unwrap();
    writes!(|view| {
        let parts = [part(0, 4, 2).into(), part(7, 0, 1).into(), part(1, 2, 1).into()];
        view.concat_from(&parts).unwrap();
        assert_refused!(view.concat_from(&parts[1..]), LengthMismatch { found: 2, .. });
        assert_refused!(view.copy_from(part(0, 7, 1).into()), LengthMismatch { found: 7, .. });
    } gives [1, 3, 5, LARGE, 2, 3]);

    let mut bytes = [0; 2];
    let mut flags = AnyViewMut::from_bytes(DType::Bool, &mut bytes, &[2]).unwrap();
    let parts = [flat(&[true]).into(), flat(&[7u8]).into()];
    assert_refused!(flags.concat_from(&parts), TypeMismatch { .. });
    assert_eq!(bytes, [0; 2]);
}

#[test]
fn a_strided_copy_keeps_every_bit() {
    let signalling = f32::from_bits(0x7FA0_0001);
    let mut values = [0.0; 4];
    let mut target = ViewMut::from(&mut values[..]).strided(0, 2, 3).unwrap();
    target.copy_from(flat(&[1.0, -0.0, 1.0, signalling]).strided(1, 2, 2).unwrap()).unwrap();
    assert_eq!(values.map(f32::to_bits), [0x8000_0000, 0, 0, 0x7FA0_0001]);
}

#[test]
fn big_endian_bytes_are_in_row_major_order() {
    let mut bytes = [0; 8];
    let matrix = View::new(&[0x0102u16, 0x0304, 0x0506, 0x0708], &[2, 2]).unwrap();
    matrix.transpose().copy_to_be_bytes(&mut bytes).unwrap();
    assert_eq!(bytes, [1, 2, 5, 6, 3, 4, 7, 8]);
}

#[test]
fn exact_equality_takes_shapes_and_types_but_not_strides() {
    let matrix = View::new(&[1, 2, 3, 4], &[2, 2]).unwrap();
    let same = View::new(&[1, 3, 2, 4], &[2, 2]).unwrap().transpose();
    for (other, is_equal) in [(same, true), (same.transpose(), false), (flat(&[1, 2, 3, 4]), false)]
    {
        assert_eq!(matrix == other, is_equal);
        assert_eq!(AnyView::from(matrix) == other.into(), is_equal);
        assert_eq!(matrix.is_close(other, 0.0), is_equal);
    }
    assert_ne!(AnyView::from(flat(&[1u8])), flat(&[1u16]).into());
    assert_ne!(flat(&[f32::NAN]), flat(&[f32::NAN]));
}

#[test]
fn tolerant_equality_crosses_types_and_loses_no_digits() {
    assert!(flat(&[1u8, 0]).is_close(flat(&[true, false]), 0.0));
    assert!(flat(&[0.1f32]).is_close(flat(&[0.1f64]), 1e-8));
    assert!(!flat(&[0.1f32]).is_close(flat(&[0.1f64]), 1e-12));
    assert!(flat(&[-2i8]).is_close(flat(&[-1.75]), 0.25));
    assert!(!flat(&[-2i8]).is_close(flat(&[-2.5]), 0.25));
    assert!(!flat(&[LARGE]).is_close(flat(&[LARGE + 1]), 0.5));
    assert!(!flat(&[LARGE]).is_close(flat(&[LARGE as f64]), 2.5));
    assert!(!flat(&[u64::MAX]).is_close(flat(&[-1i64]), 1.0));
    assert!(flat(&[f16::INFINITY]).is_close(flat(&[f64::INFINITY]), 0.0));
    assert!(!flat(&[i64::MIN]).is_close(flat(&[f64::INFINITY]), f64::MAX));
    assert!(!flat(&[f32::NAN]).is_close(flat(&[0u8]), f64::INFINITY));
    assert!(!flat(&[f32::NAN]).is_close(flat(&[f32::NAN]), f64::INFINITY));
}

#[test]
fn values_print_in_their_own_type() {
    macro_rules! prints {
        ($($values:expr => $text:literal,)*) => {$(
            assert_eq!(flat(&$values).to_string(), $text);
            assert_eq!(AnyView::from(flat(&$values)).to_string(), $text);
        )*};
    }
    prints! {
        [1.0f32, 0.1] => "[1.0,0.1]",
        [0.123456789012f64] => "[0.123456789012]",
        [bf16::ONE] => "[1.0]",
        [LARGE] => "[18446744073709551613]",
        [i64::MIN] => "[-9223372036854775808]",
        [true, false] => "[true,false]",
        [0u8; 0] => "[]",
    }
    let long = flat(&[7u8; 1002]);
    assert_eq!(long.to_string(), format!("[{}<2 more elements>]", "7,".repeat(1000)));
    assert_eq!(long.display(0).to_string(), "[<1002 more elements>]");
    assert_eq!(long.display(usize::MAX).to_string().len(), 2 * 1002 + 1);
    assert_eq!(format!("{:.1}", flat(&[0.26, 1.0])), "[0.3,1.0]");
}

#[test]
fn reallocation_keeps_the_smaller_length_and_zeroes_the_rest() {
    let mut memory = [MaybeUninit::new(0xFF); 256];
    let arena = Arena::new(&mut memory[1..]);
    let matrix = View::new(&[1u16, 2, 3, 4], &[2, 2]).unwrap().transpose();
    let mut typed = arena.duplicate(matrix).unwrap();
    let mut any = arena.duplicate_any(matrix.into()).unwrap();
    assert_eq!(typed.view(), matrix);
    for expected in [&[1, 3, 2][..], &[1, 3, 2, 0, 0], &[], &[0]] {
        typed.reallocate(&arena, [expected.len()]).unwrap();
        any.reallocate(&arena, [expected.len()]).unwrap();
        assert!(matches!(typed.reallocate(&arena, [999]), Err(Error::OutOfMemory(_))));
        assert!(matches!(any.reallocate(&arena, [999]), Err(Error::OutOfMemory(_))));
        assert_eq!((typed.view(), any.view().typed()), (flat(expected), Ok(flat(expected))));
    }
    assert_refused!(Tensor::new(vec![0u8; 3], [2, 2]), LengthMismatch { .. });
}

#[test]
fn the_parts_of_a_split_are_written_from_two_threads() {
    let mut values = [0u8; 6];
    let (mut left, right) = ViewMut::new(&mut values, &[3, 2]).unwrap().split_at(1, 1).unwrap();
    let slots = right.into_iter();
    std::thread::scope(|threads| {
        threads.spawn(move || left.fill(1));
        threads.spawn(move || slots.for_each(|slot| *slot = 2));
    });
    assert_eq!(values, [1, 2, 1, 2, 1, 2]);
}

#[cfg(feature = "alloc")]
#[test]
fn a_duplicate_on_the_heap_outlives_its_scope() {
    use tenure_core::view::Global;

    let mut kept = StaticArena::<128>::new()
        .scope(64, |scratch| Global.duplicate(flat(scratch.copied(&[LARGE, 1])?)))
        .unwrap()
        .unwrap();
    kept.reallocate(&Global, [3]).unwrap();
    assert_eq!(*kept, [LARGE, 1, 0]);
    assert!(Global.zeros::<f32>([0, 3]).unwrap().is_empty());
    if cfg!(all(target_pointer_width = "64", not(miri))) {
        let refusal = std::hint::black_box(Global.zeros::<u8>([usize::MAX / 2])).map(drop);
        assert!(matches!(refusal, Err(Error::Backing(cause)) if cause.exhausted));
    }
}
