//! Macros that turn a list of fields into a struct with its codec.

/// Defines a struct with public fields, `Default` and [`Wire`](crate::Wire).
///
/// A field is `name: Type = default => versions(1..=4) null(2..) tag(0)`. All but the name and the type may be
/// left out. `null` gives the versions in which an `Option` may be null; a field with a `tag` is sent only when
/// it differs from its default, and is skipped by readers that do not know it.
#[macro_export]
macro_rules! wire_struct {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {$(
            $(#[$field_attribute:meta])*
            $field:ident: $type:ty $(= $default:expr)?
                $(=> $(versions($versions:pat))? $(null($null:pat))? $(tag($tag:literal))?)?
        ),* $(,)?}
    ) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, PartialEq)]
        $visibility struct $name {$(
            $(#[$field_attribute])*
            pub $field: $type,
        )*}

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $crate::wire_field!(default $type $(, $default)?),)* }
            }
        }

        impl $crate::Nullable for $name {}

        #[allow(unused_mut, unused_variables)]
        impl $crate::Wire for $name {
            fn encode(&self, encoder: &mut $crate::Encoder) {
                let mut tagged = Vec::new();
                $(if $crate::wire_field!(present encoder $($(, $versions)?)?) {
                    $crate::wire_field!(
                        encode encoder, tagged, self.$field, $crate::wire_field!(default $type $(, $default)?),
                        [$($($null)?)?] [$($($tag)?)?]
                    );
                })*
                encoder.tagged_fields(tagged);
            }

            fn decode(decoder: &mut $crate::Decoder) -> Result<Self, $crate::DecodeError> {
                let mut value = Self {$(
                    $field: $crate::wire_field!(
                        decode decoder, $crate::wire_field!(default $type $(, $default)?),
                        [$($($versions)?)?] [$($($tag)?)?]
                    ),
                )*};
                decoder.tagged_fields(&mut |tag, decoder| {
                    $($crate::wire_field!(decode_tagged decoder, tag, value.$field, [$($($versions)?)?] [$($($tag)?)?]);)*
                    Ok(())
                })?;
                Ok(value)
            }
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! wire_field {
    (default $type:ty) => { <$type>::default() };
    (default $type:ty, $default:expr) => { $default };

    (present $codec:ident) => { true };
    (present $codec:ident, $versions:pat) => { matches!($codec.version(), $versions) };

    (encode $encoder:ident, $tagged:ident, $value:expr, $default:expr, [] []) => {
        $crate::Wire::encode(&$value, $encoder)
    };
    (encode $encoder:ident, $tagged:ident, $value:expr, $default:expr, [$null:pat] []) => {
        if matches!($encoder.version(), $null) {
            $crate::Wire::encode(&$value, $encoder)
        } else {
            $crate::Wire::encode_not_null(&$value, $encoder)
        }
    };
    (encode $encoder:ident, $tagged:ident, $value:expr, $default:expr, [] [$tag:literal]) => {
        $tagged.extend(PartialEq::ne(&$value, &$default).then(|| ($tag, $encoder.tagged_value(&$value))))
    };

    (decode $decoder:ident, $default:expr, [] []) => { $crate::Wire::decode($decoder)? };
    (decode $decoder:ident, $default:expr, [$versions:pat] []) => {
        if matches!($decoder.version(), $versions) { $crate::Wire::decode($decoder)? } else { $default }
    };
    (decode $decoder:ident, $default:expr, [$($versions:pat)?] [$tag:literal]) => { $default };

    (decode_tagged $decoder:ident, $found:ident, $place:expr, [$($versions:pat)?] []) => {};
    (decode_tagged $decoder:ident, $found:ident, $place:expr, [$($versions:pat)?] [$tag:literal]) => {
        if $found == $tag && $crate::wire_field!(present $decoder $(, $versions)?) {
            $place = $crate::Wire::decode($decoder)?;
        }
    };
}

/// Defines an enum of wire structs, encoded as a 16-bit kind and then the struct.
#[macro_export]
macro_rules! wire_enum {
    (
        $(#[$attribute:meta])*
        $visibility:vis enum $name:ident {
            $($(#[$variant_attribute:meta])* $variant:ident($type:ty) = $kind:literal),* $(,)?
        }
    ) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, PartialEq)]
        $visibility enum $name {
            $($(#[$variant_attribute])* $variant($type),)*
        }

        impl $crate::Wire for $name {
            fn encode(&self, encoder: &mut $crate::Encoder) {
                match self {$(
                    Self::$variant(value) => {
                        <i16 as $crate::Wire>::encode(&$kind, encoder);
                        $crate::Wire::encode(value, encoder);
                    }
                )*}
            }

            fn decode(decoder: &mut $crate::Decoder) -> Result<Self, $crate::DecodeError> {
                match <i16 as $crate::Wire>::decode(decoder)? {
                    $($kind => $crate::Wire::decode(decoder).map(Self::$variant),)*
                    other => Err($crate::DecodeError::UnknownVariant(other)),
                }
            }
        }
    };
}

/// Pairs a request with its response, key and versions.
#[macro_export]
macro_rules! wire_api {
    (
        $name:ident: $request:ty => $response:ty,
        key $key:literal, versions $min:literal..=$max:literal, flexible $flexible:expr
    ) => {
        impl $crate::Request for $request {
            const API: $crate::Api = $crate::Api {
                name: stringify!($name),
                key: $key,
                min_version: $min,
                max_version: $max,
                first_flexible_version: $flexible,
            };
            type Response = $response;
        }
    };
}

/// Defines an enum that travels as one byte. The first variant is the default.
#[macro_export]
macro_rules! wire_choices {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name {
            $($(#[$variant_doc])* $variant = $code,)*
        }

        impl Default for $name {
            fn default() -> Self {
                [$(Self::$variant),*][0]
            }
        }

        impl $crate::Wire for $name {
            fn encode(&self, encoder: &mut $crate::Encoder) {
                $crate::Wire::encode(&(*self as i8), encoder);
            }

            fn decode(decoder: &mut $crate::Decoder) -> Result<Self, $crate::DecodeError> {
                match <i8 as $crate::Wire>::decode(decoder)? {
                    $($code => Ok(Self::$variant),)*
                    other => Err($crate::DecodeError::UnknownVariant(other.into())),
                }
            }
        }
    };
}
