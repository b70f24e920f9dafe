//! The suite on the simulated device, and what only that device can show.

#[macro_use]
mod suite;

use tenure_core::{GIB, MIB};
use tenure_cuda::{Device, DevicePool, Mapping, OpenError, Simulated};

fn assert_clean(device: &Simulated) {
    let usage = device.usage();
    assert_eq!((usage.bytes, usage.ranges, usage.fault), (0, 0, None));
}

fn on_simulated(scenario: fn(&Simulated)) {
    let device = Simulated::new(GIB);
    scenario(&device);
    assert_clean(&device);
}

suite!(on_simulated);

#[test]
fn without_mapping_it_falls_back_and_says_why_unless_mapping_is_required() {
    let device = Simulated::new(GIB).without_mapping();
    let pool = DevicePool::builder().build(device.clone()).unwrap();
    assert!(pool.fallback().unwrap().ends_with("the device or its driver does not offer it"));
    assert_eq!(pool.copied(&[1u8, 2]).unwrap().to_vec().unwrap(), [1, 2]);
    let refused = DevicePool::builder().mapping(Mapping::Required).build(device);
    assert!(matches!(refused, Err(OpenError::NoMapping(_))));
    assert_eq!(DevicePool::builder().build(Simulated::new(GIB)).unwrap().fallback(), None);
}

#[test]
fn the_page_size_is_checked_and_used() {
    let build = |size| DevicePool::builder().page_size(size).build(Simulated::new(GIB));
    assert!([0, MIB, 6 * MIB, 2 * GIB].into_iter().all(|size| build(size).is_err()));
    assert_eq!(
        build(8 * MIB).unwrap().zeroed::<u8>(1).unwrap().pool().counters().held_bytes,
        8 * MIB
    );
}

#[test]
fn a_warm_request_and_its_free_call_nothing() {
    let device = Simulated::new(GIB);
    let pool = DevicePool::builder().build(device.clone()).unwrap();
    let step = || drop([100, 50 << 20, 3 << 20].map(|len| pool.unfilled::<u8>(len).unwrap()));
    step();
    let calls = device.usage().calls;
    step();
    assert_eq!(device.usage().calls, calls);
}

#[test]
fn whichever_call_fails_no_data_is_lost_and_nothing_leaks() {
    fn again<T, E: std::fmt::Debug>(call: impl Fn() -> Result<T, E>) -> T {
        call().or_else(|_| call()).unwrap()
    }
    for (mapping, aliasing) in [(Mapping::Auto, true), (Mapping::Auto, false), (Mapping::Off, true)]
    {
        for failing_call in 0.. {
            let device = Simulated::new(GIB);
            device.fail_after(failing_call);
            let builder = DevicePool::builder().mapping(mapping).aliasing(aliasing).limit(8 * MIB);
            let pool = again(|| builder.clone().build(device.clone()));
            let foreign = again(|| device.new_stream());
            let first = again(|| pool.unfilled::<u8>(4 << 20));
            let kept = again(|| pool.copied(&[7u8; 100]));
            drop((first, again(|| kept.arg(&foreign))));
            drop(again(|| pool.unfilled::<u8>(6 << 20)));
            again(|| pool.trim());
            assert_eq!(again(|| kept.to_vec()), [7; 100]);
            drop((kept, pool));
            assert_clean(&device);
            if device.usage().calls <= failing_call {
                assert!(failing_call > 15);
                break;
            }
        }
    }
}

/// The simulated device is only worth something if it notices these.
#[test]
fn the_simulated_device_exposes_mistakes() {
    let mistake = |make: &dyn Fn(&Simulated, u64, u64) -> bool| {
        let device = Simulated::new(GIB);
        let (base, frame) =
            (device.reserve(GIB, 2 * MIB).unwrap(), device.create_frame(2 * MIB).unwrap());
        // SAFETY: the simulated device checks everything itself.
        unsafe { device.map(base, 2 * MIB, &[frame, frame]) }.unwrap();
        assert!(make(&device, base, base + 2 * MIB));
        device.usage().fault.unwrap_or("none")
    };
    // SAFETY: as above.
    unsafe {
        let early_unmap = mistake(&|device, page, _| {
            device.fill(&device.new_stream().unwrap(), page, 1, 8).unwrap();
            device.unmap(page, 2 * MIB).is_err()
        });
        assert!(early_unmap.contains("queued work still used it"));
        let two_live_aliases = mistake(&|device, page, alias| {
            let stream = device.new_stream().unwrap();
            [page, alias].iter().for_each(|&at| device.fill(&stream, at, 1, 8).unwrap());
            device.download(&stream, &mut [0], page).is_err()
        });
        assert!(two_live_aliases.contains("after a write through another"));
        let missing_wait = mistake(&|device, page, _| {
            let (writer, reader, mut seen) =
                (device.new_stream().unwrap(), device.new_stream().unwrap(), [0]);
            device.fill(&writer, page, 1, 8).unwrap();
            device.download(&reader, &mut seen, page).unwrap();
            seen != [1]
        });
        assert_eq!(missing_wait, "none");
    }
}
