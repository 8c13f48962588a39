//! Values as JSON: `arrow-json`, with overrides for those that it would lose or refuse.

use std::io::Write;
use std::sync::{Arc, LazyLock};

use arrow_array::cast::AsArray;
use arrow_array::{Array, MapArray};
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow_schema::{ArrowError, DataType, FieldRef};

use super::cells::{Cells, Print, decoded, own_spelling, printed_ahead};

static OPTIONS: LazyLock<EncoderOptions> = LazyLock::new(|| {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Overrides))
});

/// Prints nulls too.
pub(super) fn printer<'a>(field: &'a FieldRef, array: &'a dyn Array) -> Result<Print<'a>, ArrowError> {
    let mut encoder = make_encoder(field, array, &OPTIONS)?;
    Ok(Box::new(move |row, out| {
        if encoder.is_null(row) {
            return out.write_all(b"null");
        }
        encoder.encode(row, out);
        Ok(())
    }))
}

#[derive(Debug)]
struct Overrides;

impl EncoderFactory for Overrides {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        // The library does not see a null among a dictionary's values.
        let print = if let Some(plain) = decoded(array)? {
            printed_ahead(&plain, printer(field, &plain)?)?
        } else if let Some(print) = own_spelling(field, array)? {
            if array.data_type().is_floating() { number(print) } else { in_quotes(print) }
        } else {
            match array.data_type() {
                DataType::Map(entries, _) => map(entries, array.as_map())?,
                DataType::Union(..) => string(Cells::new(field, array)?),
                _ => return Ok(None),
            }
        };
        Ok(Some(NullableEncoder::new(Box::new(Printed(print)), array.logical_nulls())))
    }
}

struct Printed<'a>(Print<'a>);

impl Encoder for Printed<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        // An encoder cannot fail, so the library's own put the error in the value's place too.
        if let Err(error) = (self.0)(row, out) {
            out.extend(serde_json::Value::from(format!("ERROR: {error}")).to_string().bytes());
        }
    }
}

/// JSON has no NaN or infinity, so they are the strings that JavaScript and Python read as them.
fn number(mut print: Print<'_>) -> Print<'_> {
    Box::new(move |row, out| {
        let start = out.len();
        print(row, out)?;
        let word: &[u8] = match &out[start..] {
            b"NaN" => b"\"NaN\"",
            b"inf" => b"\"Infinity\"",
            b"-inf" => b"\"-Infinity\"",
            _ => return Ok(()),
        };
        out.truncate(start);
        out.write_all(word)
    })
}

/// For text that needs no escapes.
fn in_quotes(mut print: Print<'_>) -> Print<'_> {
    Box::new(move |row, out| {
        out.push(b'"');
        print(row, out)?;
        out.write_all(b"\"")
    })
}

fn string(mut cells: Cells<'_>) -> Print<'_> {
    let mut text = Vec::new();
    Box::new(move |row, out| {
        text.clear();
        cells.text(row, &mut text)?;
        Ok(serde_json::to_writer(out, &String::from_utf8_lossy(&text))?)
    })
}

/// The library takes only text for keys.
fn map<'a>(entries: &'a FieldRef, map: &'a MapArray) -> Result<Print<'a>, ArrowError> {
    let DataType::Struct(parts) = entries.data_type() else {
        return Err(ArrowError::SchemaError("a map's entries are not pairs".into()));
    };
    let mut key = string(Cells::new(&parts[0], map.keys())?);
    let mut value = printer(&parts[1], map.values())?;
    Ok(Box::new(move |row, out| {
        let first = map.offsets()[row] as usize;
        out.push(b'{');
        for entry in first..map.offsets()[row + 1] as usize {
            out.extend((entry > first).then_some(b','));
            key(entry, out)?;
            out.push(b':');
            value(entry, out)?;
        }
        out.write_all(b"}")
    }))
}
