//! Reading Parquet files.

use std::{
    fs::File,
    panic::{self, AssertUnwindSafe},
    path::Path,
    sync::Arc,
};

use anyhow::{Result, anyhow};
use csv::StringRecord;
use parquet::{
    basic::LogicalType,
    file::{
        metadata::FileMetaData,
        reader::{FileReader, SerializedFileReader},
    },
    record::{Field, reader::RowIter},
    schema::types::Type,
};
use serde_json::Value;

use super::sheet::{RowReader, SheetRow};

/// Gives the columns' names as row 0, and then the rows of data.
pub struct ParquetReader {
    header: Option<StringRecord>,
    meanings: Vec<ColumnMeaning>,
    rows: RowIter<'static>,
    number: u64,
}

/// What a column's raw values mean, where the values themselves do not show it.
#[derive(Clone, Copy, PartialEq)]
enum ColumnMeaning {
    Plain,
    Timestamp {
        utc: bool,
    },
    /// A time of day or a duration, which would otherwise pass for a number.
    Ticks,
}

impl ParquetReader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        catching_panics(|| {
            let reader = SerializedFileReader::new(file)?;
            let metadata = reader.metadata().file_metadata();
            let (columns, durations) = (metadata.schema().get_fields(), durations(metadata));
            let meaning = |column: &Arc<Type>| match column.get_basic_info().logical_type_ref() {
                Some(LogicalType::Timestamp(stamp)) => {
                    ColumnMeaning::Timestamp { utc: stamp.is_adjusted_to_u_t_c }
                }
                Some(LogicalType::Time(_)) => ColumnMeaning::Ticks,
                _ if durations.iter().any(|name| name == column.name()) => ColumnMeaning::Ticks,
                _ => ColumnMeaning::Plain,
            };
            Ok(Self {
                header: Some(columns.iter().map(|column| column.name()).collect()),
                meanings: columns.iter().map(meaning).collect(),
                rows: RowIter::from_file_into(Box::new(reader)),
                number: 0,
            })
        })
    }
}

/// The names of the columns that are durations. Parquet has no such type, but pandas records them
/// in its metadata.
fn durations(metadata: &FileMetaData) -> Vec<String> {
    let note =
        metadata.key_value_metadata().into_iter().flatten().find(|entry| entry.key == "pandas");
    let note: Option<Value> =
        note.and_then(|entry| serde_json::from_str(entry.value.as_ref()?).ok());
    let columns = note.iter().filter_map(|note| note["columns"].as_array()).flatten();
    let durations = columns.filter(|column| {
        column["numpy_type"].as_str().is_some_and(|kind| kind.starts_with("timedelta"))
    });
    durations.filter_map(|column| column["field_name"].as_str().map(Into::into)).collect()
}

impl RowReader for ParquetReader {
    fn read(&mut self, row: &mut SheetRow) -> Result<bool> {
        if let Some(record) = self.header.take() {
            *row = SheetRow { record, ..SheetRow::default() };
            return Ok(true);
        }
        catching_panics(|| {
            let Some(fields) = self.rows.next().transpose()? else { return Ok(false) };
            self.number += 1;
            row.number = self.number;
            row.record.clear();
            row.typed.clear();
            for ((_, field), &meaning) in fields.get_column_iter().zip(&self.meanings) {
                let text = text(field, meaning);
                let is_text = matches!(field, Field::Str(_) | Field::Bytes(_));
                row.typed.push(text.parse().ok().filter(|_| !is_text));
                row.record.push_field(&text);
            }
            Ok(true)
        })
    }
}

/// A cell as text. That of a number parses back to the same bits.
fn text(field: &Field, meaning: ColumnMeaning) -> String {
    match (field, meaning) {
        (Field::Null, _) => String::new(),
        (Field::Str(text), _) => text.clone(),
        (Field::Double(number), _) => zmij::Buffer::new().format(*number).into(),
        (Field::Float(number), _) => text(&Field::Double((*number).into()), meaning),
        (Field::Float16(number), _) => text(&Field::Double((*number).into()), meaning),
        (Field::Decimal(_), _) => field.to_string().trim_end_matches('.').into(),
        (Field::Bytes(bytes), _) => match bytes.as_utf8() {
            Ok(text) if !text.contains(char::is_control) => text.into(),
            _ => bytes.data().iter().map(|byte| format!("{byte:02x}")).collect(),
        },
        (Field::Long(ticks), ColumnMeaning::Ticks) => format!("{ticks} ticks"),
        // The `parquet` crate formats no finer than microseconds, so the nanoseconds are appended.
        (Field::Long(nanos), ColumnMeaning::Timestamp { .. }) => {
            let micros = text(&Field::TimestampMicros(nanos.div_euclid(1_000)), meaning);
            let (time, zone) = micros.split_at(micros.find(" +").unwrap_or(micros.len()));
            format!("{time}{:03}{zone}", nanos.rem_euclid(1_000))
        }
        (_, ColumnMeaning::Timestamp { utc: false }) => {
            field.to_string().trim_end_matches(" +00:00").into()
        }
        _ => field.to_string(),
    }
}

/// The `parquet` crate panics on some damaged files and on some types. This turns a panic into an
/// error.
fn catching_panics<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let result = panic::catch_unwind(AssertUnwindSafe(read));
    panic::set_hook(usual);
    result.unwrap_or_else(|_| {
        Err(anyhow!("it is damaged, or has a column of a type that cannot be read"))
    })
}
