//! The narrow interface between matrices and what computes with them.

use super::MatrixPoolBuilder;
use super::object::Room;
pub(crate) use super::object::{Kernels, Method};
pub(crate) use super::placed::Placed;
use crate::{Device, DevicePool, OpenError};

/// A device that can compute with matrices: [`Cuda`](crate::Cuda) or
/// [`Simulated`](crate::Simulated).
pub trait MatrixDevice: Device {
    #[doc(hidden)]
    fn room(
        pool: &DevicePool<Self>,
        settings: MatrixPoolBuilder,
    ) -> std::result::Result<Room, OpenError>;
}
