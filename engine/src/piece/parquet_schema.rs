//! The Parquet schema and encodings of a data file. The types are those that Iceberg prescribes.

use std::sync::Arc;

use bergy_format::{Field, MAP_ENTRIES, Type};
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical, ZstdLevel};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::{ColumnPath, Type as Node, TypePtr};

use super::pages::PageSize;

/// Decimals up to this precision are stored as integers.
const LONG_DIGITS: u8 = 18;

pub(super) fn parquet_schema(fields: &[Field]) -> Result<TypePtr> {
    Node::group_type_builder("table").with_fields(nodes(fields)?).build().map(Arc::new)
}

fn nodes<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Result<Vec<TypePtr>> {
    fields.into_iter().map(|field| node(field).map(Arc::new)).collect()
}

fn node(field: &Field) -> Result<Node> {
    let repetition = if field.required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let id = Some(field.id.0 as i32);
    let group = || Node::group_type_builder(&field.name).with_repetition(repetition).with_id(id);
    let repeated = |name, logical| {
        let inner = Node::group_type_builder(name).with_repetition(Repetition::REPEATED);
        let inner = inner.with_fields(nodes(field.ty.children())?).build()?;
        group().with_logical_type(Some(logical)).with_fields(vec![Arc::new(inner)]).build()
    };
    let leaf = |physical, logical| {
        Node::primitive_type_builder(&field.name, physical)
            .with_repetition(repetition)
            .with_id(id)
            .with_logical_type(logical)
    };
    let timestamp = |in_utc, unit| leaf(Physical::INT64, Some(LogicalType::timestamp(in_utc, unit)));
    match &field.ty {
        Type::Struct(fields) => return group().with_fields(nodes(fields)?).build(),
        Type::List(_) => return repeated("list", LogicalType::List),
        Type::Map(..) => return repeated(MAP_ENTRIES, LogicalType::Map),
        Type::Boolean => leaf(Physical::BOOLEAN, None),
        Type::Int => leaf(Physical::INT32, None),
        Type::Long => leaf(Physical::INT64, None),
        Type::Float => leaf(Physical::FLOAT, None),
        Type::Double => leaf(Physical::DOUBLE, None),
        Type::Decimal { precision, scale } => {
            let logical = Some(LogicalType::decimal((*scale).into(), (*precision).into()));
            match precision {
                ..=9 => leaf(Physical::INT32, logical),
                10..=LONG_DIGITS => leaf(Physical::INT64, logical),
                _ => {
                    let bits = 10u128.pow((*precision).into()).ilog2() + 2;
                    leaf(Physical::FIXED_LEN_BYTE_ARRAY, logical).with_length(bits.div_ceil(8) as i32)
                }
            }
            .with_precision((*precision).into())
            .with_scale((*scale).into())
        }
        Type::Date => leaf(Physical::INT32, Some(LogicalType::Date)),
        Type::Time => leaf(Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS))),
        Type::Timestamp => timestamp(false, TimeUnit::MICROS),
        Type::Timestamptz => timestamp(true, TimeUnit::MICROS),
        Type::TimestampNs => timestamp(false, TimeUnit::NANOS),
        Type::TimestamptzNs => timestamp(true, TimeUnit::NANOS),
        Type::String => leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Type::Uuid => leaf(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Uuid)).with_length(16),
        Type::Fixed(size) => leaf(Physical::FIXED_LEN_BYTE_ARRAY, None).with_length(*size as i32),
        _ => leaf(Physical::BYTE_ARRAY, None),
    }
    .build()
}

/// The number of the first leaf column of each field.
pub(super) fn first_leaves(fields: &[Field]) -> Vec<usize> {
    fn leaves(field: &Field) -> usize {
        field.ty.children().into_iter().map(leaves).sum::<usize>().max(1)
    }
    fields.iter().scan(0, |next, field| Some(std::mem::replace(next, *next + leaves(field)))).collect()
}

/// For the columns that the parquet crate encodes.
pub(super) fn properties(fields: &[Field], page_size: PageSize) -> WriterProperties {
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_data_page_size_limit(page_size.bytes)
        .set_data_page_row_count_limit(page_size.rows)
        .set_write_batch_size(page_size.rows.min(1024));
    // Identifiers and wide decimals hardly repeat, so a dictionary of them is slow and saves nothing.
    let flat = fields.iter().filter(|field| !field.ty.is_nested());
    flat.fold(properties, |properties, field| {
        properties.set_column_dictionary_enabled(ColumnPath::new(vec![field.name.clone()]), false)
    })
    .build()
}
