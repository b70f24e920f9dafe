//! A workspace that plans, on work that repeats with slips, against a map of stamped blocks. Its
//! saved plans are damaged and loaded again.

use std::collections::BTreeMap;

use tenure::backing::Backing;
use tenure::cuda::{Device, DevicePool, Simulated};
use tenure::plan::LearnedPlan;
use tenure::policy::{PlanConfig, Strategy};
use tenure::workspace::Workspace;
use tenure::{Block, Config, Error, MIB, Ram};

use crate::script::Script;

/// Fills a variable if it is empty, and empties it otherwise.
#[derive(Clone, Copy)]
struct Statement {
    variable: usize,
    size: u64,
    align: u64,
}

const VARIABLES: usize = 12;

struct Model<B: Backing, F> {
    workspace: Workspace<B>,
    /// Puts a byte at an address if one is given, and returns the one that is there.
    access: F,
    page: u64,
    variables: [Option<(Block, u8)>; VARIABLES],
    ends: BTreeMap<u64, u64>,
    limit: u64,
}

/// Cycles on the host or on the simulated device.
pub fn run(bytes: &[u8]) {
    let mut script = Script(bytes);
    let config = Config::new().strategy(Strategy::Plan(PlanConfig::new()));
    if script.flag() {
        let access = |address: u64, byte: Option<u8>| {
            // SAFETY: the model passes addresses in live blocks, and RAM starts out initialised.
            let place = unsafe { &mut *std::ptr::with_exposed_provenance_mut(address as usize) };
            *place = byte.unwrap_or(*place);
            *place
        };
        let workspace = Workspace::with_backing(Ram::default(), config).expect("a workspace");
        return Model::new(workspace, access, 4096).run(script, 16);
    }
    let device = Simulated::new(script.pick(&[24, 1024]) * MIB);
    let builder = DevicePool::builder().aliasing(script.flag());
    let backing = builder.backing(device.clone()).expect("a backing");
    let stream = *backing.stream();
    let access = |address, byte: Option<u8>| {
        let mut found = [byte.unwrap_or(0)];
        // SAFETY: the model passes addresses in live blocks, and this is the backing's stream.
        let done = unsafe {
            match byte {
                Some(byte) => device.fill(&stream, address, byte, 1),
                None => device.download(&stream, &mut found, address),
            }
        };
        done.map(|()| found[0]).expect("the page is mapped")
    };
    let workspace = Workspace::with_backing(backing, config).expect("a workspace");
    Model::new(workspace, access, 2 * MIB).run(script, 23);
}

impl<B: Backing, F: Fn(u64, Option<u8>) -> u8> Model<B, F> {
    fn new(workspace: Workspace<B>, access: F, page: u64) -> Self {
        let (variables, ends) = Default::default();
        Self { workspace, access, page, variables, ends, limit: u64::MAX }
    }

    fn run(mut self, mut script: Script, size_bits: usize) {
        let statement = |script: &mut Script| Statement {
            variable: script.below(VARIABLES),
            size: script.size(size_bits),
            align: script.pick(&[1, 8, 64, 64, 4096]),
        };
        // Each variable comes up an even number of times, so every cycle does the same.
        let mut program = Vec::new();
        for _ in 0..=script.below(10) {
            let new = statement(&mut script);
            (0..2).for_each(|_| program.insert(script.below(program.len() + 1), new));
        }
        for stamp in (1..=60).take(script.0.len()) {
            let slip = (script.below(4) == 0).then(|| script.below(program.len() + 1));
            for index in 0..=program.len() {
                let mut next = program.get(index).copied();
                match slip.filter(|&at| at == index).map(|_| script.below(10)) {
                    Some(0) => self.execute(statement(&mut script), stamp),
                    Some(1) => next = None,
                    Some(2 | 3) => {
                        next = next.map(|next| Statement { size: script.size(size_bits), ..next })
                    }
                    Some(4) => next = next.map(|next| Statement { align: 8192, ..next }),
                    Some(5) => self.workspace.end_cycle(),
                    Some(6) => self.workspace.trim().expect("idle pages go back"),
                    Some(7) => self.set_limit(script.pick(&[4, 16, 1 << 20]) * self.page),
                    Some(_) => self.reload(&mut script),
                    None => {}
                }
                next.inspect(|&next| self.execute(next, stamp));
            }
            self.workspace.end_cycle();
        }
        for variable in 0..VARIABLES {
            self.empty(variable);
        }
        self.workspace.trim().expect("idle pages go back");
        let counters = self.workspace.counters();
        assert_eq!((counters.live_bytes, counters.held_bytes), (0, 0));
    }

    fn set_limit(&mut self, limit: u64) {
        match self.workspace.set_limit(Some(limit)) {
            Ok(()) => self.limit = limit,
            Err(error) => assert!(matches!(error, Error::LimitTooLow { .. })),
        }
    }

    /// Changes one byte of the saved plan, or none, behind a checksum that fits.
    fn reload(&mut self, script: &mut Script) {
        let Some(plan) = self.workspace.learned_plan() else { return };
        let mut bytes = plan.to_bytes();
        assert_eq!(LearnedPlan::from_bytes(&bytes), Ok(plan));
        bytes.truncate(bytes.len() - 4);
        let at = 8 * script.below(bytes.len() / 8) + script.pick(&[0, 0, 1, 1, 2, 7]);
        bytes[at] ^= script.pick(&[0, 1, 2, 3, 64, 128]);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        if let Ok(plan) = LearnedPlan::from_bytes(&bytes) {
            self.workspace.load_plan(plan).expect("it plans");
        }
    }

    /// Writes or reads the first and last byte, and the first on each page.
    fn stamp(&self, block: &Block, stamp: Option<u8>) -> Vec<u8> {
        let (start, end) = (block.address(), block.address() + block.size());
        let pages = (start.next_multiple_of(self.page)..end).step_by(self.page as usize);
        let mut places: Vec<_> = [start].into_iter().chain(pages).chain([end - 1]).collect();
        places.dedup();
        places
            .iter()
            .filter(|_| start < end)
            .map(|&address| (self.access)(address, stamp))
            .collect()
    }

    fn empty(&mut self, variable: usize) -> bool {
        let Some((block, stamp)) = self.variables[variable].take() else { return false };
        assert!(
            self.stamp(&block, None).iter().all(|&byte| byte == stamp),
            "a block was overwritten"
        );
        self.ends.remove(&block.address());
        self.workspace.free(block).expect("its own block");
        true
    }

    fn execute(&mut self, Statement { variable, size, align }: Statement, stamp: u8) {
        if !self.empty(variable) {
            match self.workspace.allocate(size, align) {
                Ok(block) => {
                    let (start, end) = (block.address(), block.address() + size.max(1));
                    assert!(start.is_multiple_of(align) && block.size() == size);
                    let below = self.ends.range(..end).next_back();
                    assert!(below.is_none_or(|(_, &end)| end <= start), "two live blocks overlap");
                    self.ends.insert(start, end);
                    let stamp = stamp.wrapping_mul(13).wrapping_add(variable as u8);
                    self.stamp(&block, Some(stamp));
                    self.variables[variable] = Some((block, stamp));
                }
                // No plan may keep memory while a request is refused.
                Err(Error::OutOfMemory(_)) => assert_eq!(self.workspace.counters().plan_bytes, 0),
                Err(error) => panic!("{error}"),
            }
        }
        let live = self.variables.iter().flatten().map(|(block, _)| block.size()).sum::<u64>();
        let counters = self.workspace.counters();
        assert!(counters.live_bytes == live && counters.peak_live_bytes >= live);
        assert!(counters.held_bytes <= self.limit);
    }
}
