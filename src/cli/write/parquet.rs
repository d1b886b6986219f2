//! Writing a batch's rows as Parquet.

use std::{fs::File, sync::Arc};

use anyhow::{Context, Result};
use csv::StringRecord;
use parquet::{
    basic::{Compression, LogicalType, Repetition, Type as Physical},
    data_type::{ByteArray, ByteArrayType, DoubleType},
    file::{properties::WriterProperties, writer::SerializedFileWriter},
    schema::types::Type,
};

use super::results::RowWriter;

/// Writes a row group for each chunk: text columns, and then doubles.
pub struct ParquetWriter {
    writer: SerializedFileWriter<File>,
    kept: usize,
    results: usize,
}

impl ParquetWriter {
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

impl RowWriter for ParquetWriter {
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
