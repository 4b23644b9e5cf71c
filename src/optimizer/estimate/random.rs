//! Random choices that come out the same on every run, so that estimates do too.

/// A number in [0, 1) that looks random and depends only on the arguments. Choices that must be
/// independent of each other use different salts. This is SplitMix64's finalizer.
pub fn uniform(position: usize, salt: u64) -> f64 {
    let mut bits = (position as u64 + 1)
        .wrapping_mul(0x9E37_79B9_7F4A_7C15)
        .wrapping_add(salt.wrapping_mul(0xD1B5_4A32_D192_ED03));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    ((bits ^ (bits >> 31)) >> 11) as f64 / (1u64 << 53) as f64
}

/// The salt of each kind of choice.
pub mod salt {
    /// Shuffles the rows drawn from an input of a union, or from the left side of a join.
    pub const LEFT_ROWS: u64 = 0;
    /// Shuffles the rows drawn from the right side of a join.
    pub const RIGHT_ROWS: u64 = 1;
    /// Decides whether a row's partner in a self-join lies outside the sample.
    pub const UNSAMPLED_PARTNER: u64 = 2;
    /// Picks an element of a collection.
    pub const ELEMENT: u64 = 20;
    /// Picks one of a row's sampled partners.
    pub const PARTNER: u64 = 3;
    /// Decides a row's mark in a mark join.
    pub const MARK: u64 = 4;
    /// Decides whether a row of an outer join has a partner or is padded with NULLs.
    pub const OUTER_MATCH: u64 = 5;
    /// Draws the size of a group.
    pub const GROUP_SIZE: u64 = 10;
    /// Decides whether a group is there, if its rows have only a chance to be.
    pub const GROUP_EXISTS: u64 = 11;
    /// Decides whether a row that a group lacks is like its own rows, or like any.
    pub const OWN_ROW: u64 = 12;
    /// Picks the sampled row that stands in for it.
    pub const MISSING_ROW: u64 = 13;
    /// Gives a sampled row its place in a window's partition.
    pub const PLACE: u64 = 14;
    /// Decides whether a group's extreme is among its unsampled rows.
    pub const UNSAMPLED_EXTREME: u64 = 15;
    /// Decides whether a join keeps a key. Each later join of a relation takes the next salt.
    pub const KEPT_KEY: u64 = 1000;
}
