//! Views to and from `ndarray`'s.
#![cfg(feature = "ndarray")]

use ndarray::{Array, Ix1, Ix2, Ix3, IxDyn, array, s};
use tenure_core::view::{View, ViewError, ViewMut};

#[test]
fn a_strided_array_goes_there_and_back_at_the_same_addresses() {
    let cube = Array::from_iter(0..60).into_shape_with_order((3, 4, 5)).unwrap();
    let array = cube.slice(s![1.., ..;2, 1..4]).permuted_axes([2, 0, 1]);
    let view = View::try_from(array).unwrap();
    assert_eq!(view.shape(), array.shape());
    assert!(view.iter().map(std::ptr::from_ref).eq(array.iter().map(std::ptr::from_ref)));
    let back = view.into_ndarray::<Ix3>().unwrap();
    assert_eq!((back.as_ptr(), back.strides()), (array.as_ptr(), array.strides()));
    assert_eq!(view.select(0, 2).unwrap().into_ndarray::<IxDyn>().unwrap(), {
        array.slice(s![2, .., ..]).into_dyn()
    });
}

#[test]
fn interleaved_parts_are_written_through_either_library() {
    let mut matrix = Array::<u8, _>::zeros((2, 3));
    let (left, right) = ViewMut::try_from(matrix.view_mut()).unwrap().split_at(1, 1).unwrap();
    let (mut left, right) = (left.into_ndarray::<Ix2>().unwrap(), right.into_ndarray::<Ix2>());
    ViewMut::try_from(right.unwrap().column_mut(1)).unwrap().fill(2);
    left.fill(1);
    assert_eq!(matrix, array![[1, 0, 2], [1, 0, 2]]);
}

#[test]
fn another_rank_and_a_backward_axis_are_refused() {
    let matrix = array![[1, 2], [3, 4]];
    let wrong_rank = View::try_from(matrix.view()).unwrap().into_ndarray::<Ix1>();
    assert!(matches!(wrong_rank, Err(ViewError::RankMismatch { rank: 2, found: 1, .. })));
    assert_eq!(View::try_from(matrix.slice(s![.., ..;-1])), Err(ViewError::NegativeStride(1)));
}

#[test]
fn strides_that_are_never_followed_do_not_reach_ndarray() {
    let mut values = [1, 2];
    for (shape, sum) in [([1, 2], 3), ([3, 0], 0)] {
        let view = ViewMut::with_strides(&mut values, 0, &shape, &[usize::MAX, 1]).unwrap();
        let array = view.into_ndarray::<Ix2>().unwrap();
        assert_eq!(array.rows().into_iter().map(|row| row.sum()).sum::<i32>(), sum);
        assert_eq!(ViewMut::try_from(array).unwrap().shape(), shape);
    }
}
