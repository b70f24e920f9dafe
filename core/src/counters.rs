//! What a workspace reports: running figures, and events as they happen.

/// A workspace's figures, which mean the same on every backing.
///
/// *Live* bytes are what PyTorch calls allocated, and *held* bytes are what it calls reserved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// The bytes that live pool blocks asked for, plus the used part of the bump region.
    #[doc(alias("allocated", "allocated_bytes", "memory_allocated"))]
    pub live_bytes: u64,
    /// The most live bytes at once.
    #[doc(alias("peak_allocated_bytes", "max_memory_allocated"))]
    pub peak_live_bytes: u64,
    /// Freed bytes of a device pool that a stream may still be using. They are not live.
    #[doc(alias = "pending_free_bytes")]
    pub awaiting_bytes: u64,
    /// Physical memory taken from the backing. This is what a limit counts.
    #[doc(alias("reserved", "reserved_bytes", "memory_reserved"))]
    pub held_bytes: u64,
    /// The most held bytes at once.
    #[doc(alias("peak_reserved_bytes", "max_memory_reserved"))]
    pub peak_held_bytes: u64,
    /// Requests that were refused.
    #[doc(alias = "failed_allocations")]
    pub refusals: u64,
    /// Calls that took, mapped, moved or released memory.
    pub backing_calls: u64,
    /// Idle pages that were mapped to another address.
    pub page_moves: u64,
    /// Times that the caller waited for queued work before a page could be unmapped.
    pub waits: u64,
    /// Cycles that have ended.
    pub cycles: u64,
    /// Goes up when a cycle begins, and when a handle's place is given out again within one.
    pub generation: u64,
    /// Goes up each time that a learned ring has used all its shares. It is not a step of training.
    #[doc(alias = "ring_wraps")]
    pub step: u64,
    /// Whether a cycle is open.
    pub is_open: bool,
    /// The size of the bump region.
    #[doc(alias("bump region", "bump_region_bytes"))]
    pub front_bytes: u64,
    /// One cycle's share of a learned bump region, before headroom.
    #[doc(alias = "share_bytes")]
    pub block_bytes: u64,
    /// Where in the bump region the next request goes.
    #[doc(alias = "bump_offset")]
    pub front_offset: u64,
    /// Rounded bytes that went to the pool because the bump region had no room. Each counts until
    /// its scope ends, or in a ring until its handles expire, even if its buffer is dropped sooner.
    pub spilled_bytes: u64,
    /// The number of those requests.
    pub spills: u64,
    /// Rounded bytes that went to the pool because a cycle exceeded its share of the ring. This is
    /// ND4J's name, and has nothing to do with page-locked memory.
    #[doc(alias = "excess_bytes")]
    pub pinned_bytes: u64,
    /// The number of those requests.
    #[doc(alias = "excess_blocks")]
    pub pinned_blocks: u64,
    /// Rounded bytes that the open scopes asked for while the workspace was turned off.
    pub uncounted_bytes: u64,
    /// The size of the bump region that would have held the open cycle so far.
    pub this_cycle_bytes: u64,
    /// The same for the last cycle that ended.
    pub last_cycle_bytes: u64,
    /// The largest of any cycle that ended.
    pub max_cycle_bytes: u64,
    /// The height of the plan that is being followed, or 0.
    pub plan_bytes: u64,
    /// Cycles that followed a plan to their end.
    pub planned_cycles: u64,
    /// Plan misses: the times that the work did not follow its plan, and the pool took over.
    #[doc(alias("plan miss", "plan_misses"))]
    pub departures: u64,
    /// What cycles have spent on making plans and taking their memory. It needs the `std` feature.
    pub planning_time: core::time::Duration,
}

/// Something that a workspace or a counted allocator has just done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A block was given out.
    #[non_exhaustive]
    Allocated {
        /// Where it starts.
        address: u64,
        /// The bytes asked for.
        size: u64,
    },
    /// A block was dropped or freed, or its scope ended.
    #[non_exhaustive]
    Freed {
        /// Where it started.
        address: u64,
        /// The bytes asked for.
        size: u64,
    },
    /// A counted arena took back its blocks from one address up, all at once.
    #[non_exhaustive]
    Rewound {
        /// Where the lowest started.
        address: u64,
        /// The bytes that they asked for together.
        size: u64,
    },
    /// A request was refused.
    #[non_exhaustive]
    Refused {
        /// The bytes asked for.
        size: u64,
    },
    /// The workspace took memory from its backing, or gave some back.
    #[non_exhaustive]
    Held {
        /// The bytes that it holds now.
        bytes: u64,
    },
    /// A cycle ended.
    CycleEnded,
}
