//! The states of a mirrored partition, and the two sequences of leader epochs that meet in its log.

use odraz_wire::{DecodeError, Decoder, Encoder, Wire};

/// Defines a stored enum whose variants have names. The first variant is the default.
macro_rules! states {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $code:literal $text:literal,)* }) => {
        odraz_wire::wire_choices! { $(#[$doc])* $name { $($variant = $code,)* } }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}

states! {
    /// Where one partition stands, with the codes and names of KIP-1279.
    MirrorState {
        LogAlignment = 0 "LOG_ALIGNMENT",
        EpochFencing = 1 "EPOCH_FENCING",
        UleRecovery = 2 "ULE_RECOVERY",
        Mirroring = 3 "MIRRORING",
        Pausing = 4 "PAUSING",
        Paused = 5 "PAUSED",
        Stopping = 6 "STOPPING",
        Stopped = 7 "STOPPED",
        Failed = 8 "FAILED",
    }
}

states! {
    /// What the operator asked for a whole topic.
    DesiredState {
        Mirroring = 3 "MIRRORING",
        Paused = 5 "PAUSED",
        Stopped = 7 "STOPPED",
    }
}

states! {
    BrokerState {
        Active = 0 "ACTIVE",
        Fenced = 1 "FENCED",
        Stopped = 2 "STOPPED",
    }
}

impl MirrorState {
    /// Whether the partition's leader works with the source.
    pub fn is_copying(self) -> bool {
        matches!(self, Self::LogAlignment | Self::EpochFencing | Self::UleRecovery | Self::Mirroring)
    }
}

macro_rules! epoch {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub i32);

        impl Wire for $name {
            fn encode(&self, encoder: &mut Encoder) {
                self.0.encode(encoder);
            }

            fn decode(decoder: &mut Decoder) -> Result<Self, DecodeError> {
                i32::decode(decoder).map(Self)
            }
        }
    };
}

epoch! {
    /// A leader epoch handed out by this cluster.
    LocalEpoch
}

epoch! {
    /// A leader epoch handed out by a mirror's source.
    SourceEpoch
}

impl SourceEpoch {
    pub const UNKNOWN: Self = Self(-1);
}

impl LocalEpoch {
    const CLOSEST_DISTANCE: i32 = 3;
    const JUMP_DISTANCE: i32 = 10;

    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// This epoch, or a higher one if the source's has come close. A consumer that has seen a source epoch
    /// takes metadata with a lower one for stale, and refreshes it for ever.
    #[must_use]
    pub fn clear_of(self, source: SourceEpoch) -> Self {
        if source.0 >= 0 && source.0 >= self.0.saturating_sub(Self::CLOSEST_DISTANCE) {
            Self(source.0.saturating_add(Self::JUMP_DISTANCE))
        } else {
            self
        }
    }

    /// Whether consumers can be given a batch with this source epoch.
    pub fn covers(self, source: SourceEpoch) -> bool {
        self.0 >= source.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_epoch_jumps_when_the_source_comes_within_three() {
        assert_eq!(LocalEpoch(10).clear_of(SourceEpoch(6)), LocalEpoch(10));
        assert_eq!(LocalEpoch(10).clear_of(SourceEpoch(7)), LocalEpoch(17));
        assert_eq!(LocalEpoch(10).clear_of(SourceEpoch(40)), LocalEpoch(50));
        assert_eq!(LocalEpoch(0).clear_of(SourceEpoch::UNKNOWN), LocalEpoch(0));
        assert_eq!(LocalEpoch(0).clear_of(SourceEpoch(i32::MAX)), LocalEpoch(i32::MAX));
    }
}
