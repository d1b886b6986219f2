//! Parquet files.

use std::{
    fs::File,
    panic::{self, AssertUnwindSafe},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use csv::StringRecord;
use parquet::{
    basic::{Compression, LogicalType, Repetition, Type as Physical},
    data_type::{ByteArray, ByteArrayType, DoubleType},
    file::{
        properties::WriterProperties,
        reader::{FileReader, SerializedFileReader},
        writer::SerializedFileWriter,
    },
    record::{Field, reader::RowIter},
    schema::types::Type,
};

use super::{
    results::Writer,
    sheet::{Row, Rows},
};

/// The columns' names as row 0, and then the rows. A number becomes text that reads back exactly.
pub struct Reader {
    header: Option<StringRecord>,
    rows: RowIter<'static>,
    number: u64,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        guarded(|| {
            let reader = SerializedFileReader::new(file)?;
            let header = reader
                .metadata()
                .file_metadata()
                .schema()
                .get_fields()
                .iter()
                .map(|field| field.name())
                .collect();
            Ok(Self {
                header: Some(header),
                rows: RowIter::from_file_into(Box::new(reader)),
                number: 0,
            })
        })
    }
}

impl Rows for Reader {
    fn read(&mut self, row: &mut Row) -> Result<bool> {
        if let Some(record) = self.header.take() {
            *row = Row { number: 0, record };
            return Ok(true);
        }
        guarded(|| {
            let Some(fields) = self.rows.next().transpose()? else { return Ok(false) };
            self.number += 1;
            row.number = self.number;
            row.record.clear();
            let mut digits = zmij::Buffer::new();
            for (_, field) in fields.get_column_iter() {
                match field {
                    Field::Null => row.record.push_field(""),
                    Field::Str(text) => row.record.push_field(text),
                    Field::Double(number) => row.record.push_field(digits.format(*number)),
                    Field::Float(number) => {
                        row.record.push_field(digits.format(f64::from(*number)))
                    }
                    other => row.record.push_field(&other.to_string()),
                }
            }
            Ok(true)
        })
    }
}

/// The library panics on some damaged files and on some types. That becomes an error here.
fn guarded<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let result = panic::catch_unwind(AssertUnwindSafe(read));
    panic::set_hook(usual);
    result.unwrap_or_else(|_| {
        Err(anyhow!("it is damaged, or has a column of a type that cannot be read"))
    })
}

/// Writes a row group for each chunk: text columns, and then doubles.
pub struct Columns {
    writer: SerializedFileWriter<File>,
    kept: usize,
    results: usize,
}

impl Columns {
    pub fn new(file: File, kept: &[String], results: &[String]) -> Result<Self> {
        let column = |name, physical, logical| {
            let column = Type::primitive_type_builder(name, physical).with_logical_type(logical);
            column.with_repetition(Repetition::REQUIRED).build().map(Arc::new)
        };
        let texts =
            kept.iter().map(|name| column(name, Physical::BYTE_ARRAY, Some(LogicalType::String)));
        let fields = texts.chain(results.iter().map(|name| column(name, Physical::DOUBLE, None)));
        let schema = Type::group_type_builder("results")
            .with_fields(fields.collect::<Result<_, _>>()?)
            .build()?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false);
        let writer =
            SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties.build()))?;
        Ok(Self { writer, kept: kept.len(), results: results.len() })
    }
}

impl Writer for Columns {
    fn write(&mut self, texts: &StringRecord, numbers: &[f64]) -> Result<()> {
        let mut group = self.writer.next_row_group()?;
        for place in 0..self.kept + self.results {
            let mut column = group.next_column()?.context("the schema lacks a column")?;
            if let Some(place) = place.checked_sub(self.kept) {
                let cells: Vec<_> =
                    numbers.iter().copied().skip(place).step_by(self.results).collect();
                column.typed::<DoubleType>().write_batch(&cells, None, None)?;
            } else {
                let cells: Vec<_> =
                    texts.iter().skip(place).step_by(self.kept).map(ByteArray::from).collect();
                column.typed::<ByteArrayType>().write_batch(&cells, None, None)?;
            }
            column.close()?;
        }
        group.close()?;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.writer.close()?;
        Ok(())
    }
}
