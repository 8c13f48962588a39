//! Records that can gain fields.
//!
//! A record has the fixed fields of format 1, in order, and then its tagged fields: each is a tag, a length and a
//! value, and a zero ends them. A field that has its default is left out, and a reader skips a tag that it does not
//! know. A record of format 1 has no tagged fields and no zero.

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};

use crate::seal::{Context, config};

/// Declares a record. The fields after `tagged` may be added to in any release, under a tag that was never used.
macro_rules! record {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[$doc:meta])* pub $field:ident: $ty:ty,)*
        }
        tagged {
            $($(#[$tagged_doc:meta])* $tag:literal => pub $tagged:ident: $tagged_ty:ty,)*
        }
    ) => {
        $(#[$attribute])*
        pub struct $name {
            $($(#[$doc])* pub $field: $ty,)*
            $($(#[$tagged_doc])* pub $tagged: $tagged_ty,)*
        }

        impl bincode::Encode for $name {
            fn encode<E: bincode::enc::Encoder>(&self, encoder: &mut E) -> Result<(), bincode::error::EncodeError> {
                $(bincode::Encode::encode(&self.$field, encoder)?;)*
                $($crate::tagged::write_field(encoder, $tag, &self.$tagged)?;)*
                bincode::Encode::encode(&$crate::tagged::END, encoder)
            }
        }

        impl bincode::Decode<$crate::seal::Context> for $name {
            fn decode<D: bincode::de::Decoder<Context = $crate::seal::Context>>(
                decoder: &mut D,
            ) -> Result<Self, bincode::error::DecodeError> {
                #[allow(unused_mut)]
                let mut record = Self {
                    $($field: bincode::Decode::decode(decoder)?,)*
                    $($tagged: Default::default(),)*
                };
                while let Some(_field) = $crate::tagged::next_field(decoder)? {
                    $(if _field.tag == $tag {
                        record.$tagged = _field.value()?;
                    })*
                }
                Ok(record)
            }
        }

        bincode::impl_borrow_decode_with_context!($name, $crate::seal::Context);
    };
}
pub(crate) use record;

/// Stands in place of a tag after the last field.
pub(crate) const END: u32 = 0;

pub(crate) struct TaggedField {
    pub tag: u32,
    bytes: Vec<u8>,
}

impl TaggedField {
    pub fn value<T: Decode<Context>>(&self) -> Result<T, DecodeError> {
        let context = Context { depth: 0, has_tags: true };
        match bincode::decode_from_slice_with_context(&self.bytes, config(), context)? {
            (value, used) if used == self.bytes.len() => Ok(value),
            _ => Err(DecodeError::Other("a tagged field has bytes left over")),
        }
    }
}

pub(crate) fn write_field<T: Encode + Default + PartialEq>(
    encoder: &mut impl Encoder,
    tag: u32,
    value: &T,
) -> Result<(), EncodeError> {
    if *value == T::default() {
        return Ok(());
    }
    tag.encode(encoder)?;
    bincode::encode_to_vec(value, config())?.encode(encoder)
}

pub(crate) fn next_field(
    decoder: &mut impl Decoder<Context = Context>,
) -> Result<Option<TaggedField>, DecodeError> {
    if !decoder.context().has_tags {
        return Ok(None);
    }
    match u32::decode(decoder)? {
        END => Ok(None),
        tag => Ok(Some(TaggedField { tag, bytes: Vec::decode(decoder)? })),
    }
}

#[cfg(test)]
mod tests {
    use crate::seal::{Record, open, seal};

    record! {
        #[derive(Debug, PartialEq)]
        pub struct Older {
            pub count: u64,
        }
        tagged {
            2 => pub note: String,
        }
    }

    record! {
        #[derive(Debug, PartialEq)]
        pub struct Newer {
            pub count: u64,
        }
        tagged {
            1 => pub sizes: Vec<u32>,
            2 => pub note: String,
        }
    }

    impl Record for Older {}
    impl Record for Newer {}

    #[test]
    fn a_reader_skips_an_unknown_field_and_gives_a_missing_one_its_default() {
        let newer = seal(b"", &Newer { count: 7, sizes: vec![8, 9], note: "a".into() });
        assert_eq!(newer[4..], [2, 7, 1, 3, 2, 8, 9, 2, 2, 1, b'a', 0]);
        assert_eq!(open(b"", &newer), Ok(Older { count: 7, note: "a".into() }));

        let older = seal(b"", &Older { count: 7, note: String::new() });
        assert_eq!(older[4..], [2, 7, 0]);
        assert_eq!(open(b"", &older), Ok(Newer { count: 7, sizes: Vec::new(), note: String::new() }));
    }
}
