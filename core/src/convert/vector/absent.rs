//! For machines that have no vector code: everything is left to the portable loops.

use crate::dtype::Element;

#[expect(clippy::extra_unused_type_parameters, reason = "the other instruction sets use them")]
pub(crate) fn convert<S: Element, D: Element>(_source: &[u8], _target: &mut [u8]) -> bool {
    false
}

pub(crate) fn swap_bytes<const SIZE: usize>(bytes: &mut [u8]) -> &mut [u8] {
    bytes
}
