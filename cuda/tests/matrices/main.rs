//! Matrices on the simulated device and on a GPU, against `ndarray`. Without a GPU those tests say
//! that they were skipped, and run on stand-ins for NVIDIA's libraries instead.

mod eviction;
mod faults;
mod host;
mod operations;
mod overlap;
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[path = "../stand_in/mod.rs"]
mod stand_in;
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod stand_ins;
mod support;

use tenure_cuda::matrix::Library;
use tenure_cuda::{Cuda, Simulated};
use tenure_test_support::Need;

/// Set where a device must be found, so that skipping cannot pass for success.
const REQUIRE: &str = "TENURE_REQUIRE_CUDA";

fn on_simulated(scenario: fn(&Simulated)) {
    let device = Simulated::new(1 << 30);
    scenario(&device);
    support::assert_nothing_is_left(&device);
}

fn on_cuda(needs: &[Library], scenario: fn(&Cuda)) {
    let found = || -> Result<_, Box<dyn std::error::Error>> {
        let device = Cuda::open(0)?;
        needs.iter().try_for_each(|library| library.find().map(drop))?;
        Ok(device)
    };
    match found() {
        Ok(device) => scenario(&device),
        Err(error) => Need::Cuda.is_missing(format!("no CUDA device with {needs:?} ({error})")),
    }
}

macro_rules! suite {
    ($($group:ident needs $libraries:expr => { $($module:ident::$name:ident),* $(,)? })*) => {
        mod simulated {
            $($(#[test] fn $name() { crate::on_simulated(crate::$module::$name); })*)*
        }
        mod cuda {
            $(mod $group {
                use tenure_cuda::matrix::Library::*;
                $(#[test] fn $name() { crate::on_cuda(&$libraries, crate::$module::$name); })*
            })*
        }
    };
}

suite! {
    dense needs [Cublas] => {
        operations::dense_work_is_right_in_every_type,
        operations::constants_clones_and_clearing_move_no_data,
        eviction::each_policy_picks_its_victim,
        eviction::only_what_was_changed_is_downloaded_and_it_reads_back_exactly,
        eviction::a_locked_matrix_stays_and_the_refusal_lists_what_holds_the_memory,
        eviction::a_chain_of_products_runs_at_many_times_the_limit,
        eviction::large_tiles_are_cut_without_uploading_a_whole_factor,
        eviction::a_product_with_next_to_no_room_is_refused,
        eviction::a_shared_pools_own_limit_and_buffers_are_respected,
        eviction::threads_evict_each_others_matrices_and_drop_in_any_order,
    }
    sparse needs [Cublas, Cusparse] => {
        operations::every_pairing_multiplies_and_adds,
        operations::every_form_converts_to_every_other,
        operations::empty_matrices_need_no_library,
        operations::a_million_dense_columns_are_multiplied,
        operations::mismatches_are_errors_that_name_the_cause,
    }
    tight needs [Cublas, Cusparse] => {
        eviction::operations_larger_than_the_limit_run_in_pieces,
        eviction::a_sparse_product_tries_leaner_methods_and_then_blocks,
        eviction::a_sparse_factors_row_offsets_may_exceed_the_limit,
        eviction::a_product_with_too_many_entries_is_refused,
    }
}
