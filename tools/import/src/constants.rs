//! The columns that have one value for a whole file, from the `key=value` folders above it.

use arrow_array::ArrayRef;
use arrow_schema::Field;

use crate::block::{Block, Kind, Span};
use crate::convert::{Reader, require};
use crate::error::{Error, Result, quoted};
use crate::infer::{Profile, settle_file};
use crate::names;
use crate::pass::Inputs;
use crate::read::{Need, PathColumn};
use crate::settings::Settings;
use crate::value::{Mark, Spelling};

pub(crate) struct Constant {
    pub name: String,
    pub profile: Profile,
    /// Of one cell.
    block: Block,
}

/// Those of the file numbered `file`. A column that it `stores` itself wins over a folder, and an inner folder over
/// an outer one. `table` holds the columns of the table, if it exists, and `left_out` gets those that it lacks.
pub(crate) fn of_file(
    inputs: &Inputs,
    file: usize,
    stores: &[String],
    table: Option<&[String]>,
    left_out: &mut Vec<String>,
) -> Result<Vec<Constant>> {
    let columns = if stores.is_empty() { &[] } else { inputs.files[file].path_columns() };
    let mut constants = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        let is_among = |names: &[String]| names::pair(&[&column.name], names)[0].is_some();
        if is_among(stores) || columns[index + 1..].iter().any(|inner| inner.name == column.name) {
            continue;
        }
        let is_welcome = inputs.settings.options.merge_schema || table.is_none_or(is_among);
        if is_welcome || column.need == Need::Required {
            constants.push(Constant::new(column, file, inputs)?);
        } else if !left_out.contains(&column.name) {
            left_out.push(column.name.clone());
        }
    }
    Ok(constants)
}

impl Constant {
    fn new(column: &PathColumn, file: usize, inputs: &Inputs) -> Result<Self> {
        if column.value.as_ref().is_some_and(|value| str::from_utf8(value).is_err()) {
            return Err(Error::input(format!(
                "{}: the escapes in the folder's value for {} are not UTF-8. Rename the folder",
                inputs.files[file].name,
                quoted(&column.name)
            )));
        }
        let mut block = Block::default();
        let cell = column
            .value
            .as_ref()
            .map_or(Span::NULL, |value| Span::push(&mut block.text, value, Kind::Quoted));
        block.columns.push(vec![cell]);
        block.nullify(&inputs.settings.options.null);
        let mut profile = Profile::of(block.column(0), &spelling(&inputs.settings), &|_| (file, 0));
        settle_file(vec![(&mut profile, &Profile::default())], Some(b','));
        Ok(Self { name: column.name.clone(), profile, block })
    }

    /// The value as the type of `target`, in an array of one.
    pub fn read(&self, file: &str, target: &Field, settings: &Settings) -> Result<ArrayRef> {
        let given = &spelling(settings);
        let reader =
            Reader { column: self.block.column(0), profile: Some(&self.profile), given, verbatim: true };
        let array = reader.read(target).and_then(|array| require(target, &array, None).map(|()| array));
        array.map_err(|fault| {
            Error::input(format!("{file}, the folder for {}: {}", quoted(&self.name), fault.problem))
        })
    }
}

/// Programs name these folders, and they write a decimal point whatever the files have.
fn spelling(settings: &Settings) -> Spelling {
    Spelling { mark: Some(Mark::Point), ..settings.spelling.clone() }
}
