//! NumPy's `.npy` files.
//!
//! The header is read here rather than by a library, so that no size in it is taken on trust.

use std::{
    io::{self, BufWriter, Seek, Write},
    ops::Range,
    path::{Path, PathBuf},
};

use super::{
    Refusal, Table,
    mapping::{Mapping, Window},
    staged_file::StagedFile,
    table::{Cells, Order},
};
use crate::{Error, Limit, Result, error::check_length};

const MAGIC: &[u8] = b"\x93NUMPY";
/// This machine's byte order, as NumPy writes it.
const NATIVE: char = if cfg!(target_endian = "little") { '<' } else { '>' };
/// The length of the headers that we write, which is enough for any shape.
const HEADER_LEN: usize = 128;

/// A `.npy` file of `f64` or `f32`, in C or Fortran order, mapped into memory as a [`Table`].
///
/// A run reads it in place and gives each page back once past it, so it may be larger than memory.
/// As with any memory map, the file must not be changed or shortened while it is open.
///
/// ```
/// use respool::{Engine, MappedArray, NpyWriter, Simulation};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("draws.npy");
/// let mut writer = NpyWriter::create(&path, 2)?;
/// writer.write(&[1.0, 2.0, 3.0, 4.0])?;
/// writer.finish()?;
///
/// let tape = respool::record(|rec| rec.output("y", rec.randn() * rec.randn()))?;
/// let draws = MappedArray::open(&path)?;
/// let report = Simulation::new(&tape).engine(Engine::Mapped).draws(&draws).run()?;
/// assert_eq!(report.value("y")?.value, 7.0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct MappedArray {
    mapping: Mapping,
    header: Header,
}

#[derive(Debug)]
struct Header {
    /// Where the numbers start.
    start: usize,
    single: bool,
    order: Order,
    rows: usize,
    columns: usize,
}

impl MappedArray {
    /// Maps the file. An array of one dimension is one column.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mapping = Mapping::open(path, MAGIC).map_err(Error::reading(path))?;
        let header = Header::parse(&mapping).map_err(|refusal| refusal.of_file(path))?;
        Ok(Self { mapping, header })
    }

    /// The number of rows.
    pub fn num_rows(&self) -> usize {
        self.header.rows
    }

    /// The number of columns.
    pub fn num_columns(&self) -> usize {
        self.header.columns
    }

    /// A copy of these rows, one after another, whatever the file's order and precision.
    pub fn to_vec(&self, rows: Range<usize>) -> Result<Vec<f64>> {
        if rows.end > self.num_rows() || rows.start > rows.end {
            return Err(Error::setting(format!(
                "rows {rows:?} are not among the {} of the array",
                self.num_rows()
            )));
        }
        let (table, mut numbers) = (Table::from(self), Vec::new());
        let too_large = |_| Error::OutOfMemory { what: format!("a copy of {} rows", rows.len()) };
        numbers.try_reserve_exact(rows.len() * self.num_columns()).map_err(too_large)?;
        numbers.extend(rows.clone().flat_map(|row| {
            (0..self.num_columns()).map(move |column| table.cell(row, column, self.num_columns()))
        }));
        table.release(rows);
        Ok(numbers)
    }
}

impl<'a> From<&'a MappedArray> for Table<'a> {
    fn from(MappedArray { mapping, header }: &'a MappedArray) -> Self {
        let bytes = &mapping[header.start..];
        let cells = if header.single {
            Cells::F32(bytemuck::cast_slice(bytes))
        } else {
            Cells::F64(bytemuck::cast_slice(bytes))
        };
        Self::mapped(cells, header.order, header.columns, mapping)
    }
}

impl Header {
    /// Also checks that the rest of `file` is exactly the numbers, and that they are aligned.
    fn parse(file: &[u8]) -> Result<Self, Refusal> {
        let (text, start) = Self::text(file)?;
        let field = |name: &str| {
            let (_, after) = text
                .split_once(&format!("'{name}':"))
                .ok_or(format!("its header has no `{name}`"))?;
            Ok::<_, String>(after)
        };
        let kind = field("descr")?
            .strip_prefix('\'')
            .and_then(|rest| rest.split('\'').next())
            .unwrap_or("records");
        let size = match kind.strip_prefix(NATIVE) {
            Some("f8") => 8,
            Some("f4") => 4,
            _ => {
                return Err(format!(
                    "it holds `{kind}`, not native float64 or float32; save `array.astype(float)`"
                )
                .into());
            }
        };
        let order = match field("fortran_order")? {
            order if order.starts_with("True") => Order::Columns,
            order if order.starts_with("False") => Order::Rows,
            _ => return Err("its header has a wrong `fortran_order`".into()),
        };
        let shape = field("shape")?
            .strip_prefix('(')
            .and_then(|rest| rest.split_once(')'))
            .map(|(shape, _)| shape);
        let shape = shape.and_then(|shape| {
            shape.split_terminator(',').map(|n| n.parse().ok()).collect::<Option<Vec<usize>>>()
        });
        let (rows, columns) = match shape.as_deref().ok_or("its header has a wrong `shape`")? {
            &[rows] => (rows, 1),
            &[rows, columns] if columns > 0 => (rows, columns),
            shape => {
                return Err(
                    format!("it has the shape {shape:?}, not that of rows and columns").into()
                );
            }
        };

        let found = file.len() - start;
        match rows.checked_mul(columns).and_then(|len| len.checked_mul(size)) {
            _ if !start.is_multiple_of(8) => {
                Err("its numbers are not aligned; save it again with NumPy".into())
            }
            Some(len) if len == found => {
                Ok(Self { start, single: size == 4, order, rows, columns })
            }
            Some(len) if len < found => {
                Err(format!("it has {} bytes after its {rows} rows", found - len).into())
            }
            _ => {
                Err(format!("it is cut short: {found} bytes cannot hold {rows} rows of {columns}")
                    .into())
            }
        }
    }

    /// The header's Python dictionary, without spaces and with single quotes, and where it ends.
    fn text(file: &[u8]) -> Result<(String, usize), Refusal> {
        let (start, len) = match *file.strip_prefix(MAGIC).ok_or("it is not a .npy file")? {
            [1, _, a, b, ..] => (10, u32::from_le_bytes([a, b, 0, 0])),
            [2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d])),
            [version @ (0 | 4..), ..] => {
                return Err(
                    format!("it has .npy version {version}, and only 1 to 3 are known").into()
                );
            }
            _ => return Err("it is cut short".into()),
        };
        let text = file[start..].get(..len as usize).ok_or("it is cut short")?;
        Limit::NpyHeaderBytes.check(len, format_args!("a header of {len} bytes"))?;
        let compact = String::from_utf8_lossy(text).replace(' ', "").replace('"', "'");
        Ok((compact, start + text.len()))
    }
}

/// For `f64` in C order.
fn header(rows: u64, columns: usize) -> Vec<u8> {
    const TEXT_LEN: usize = HEADER_LEN - 10;
    let text = format!(
        "{{'descr': '{NATIVE}f8', 'fortran_order': False, 'shape': ({rows}, {columns}), }}"
    );
    let text = format!("{text:<0$}\n", TEXT_LEN - 1);
    [MAGIC, &[1, 0], &(TEXT_LEN as u16).to_le_bytes(), text.as_bytes()].concat()
}

/// Writes rows of `f64` to a `.npy` file, for when their number is not known beforehand. Nothing
/// appears at the path before [`finish`](Self::finish). [`MappedArray`] has an example.
#[derive(Debug)]
pub struct NpyWriter {
    staged: StagedFile,
    buffer: BufWriter<std::fs::File>,
    path: PathBuf,
    rows: u64,
    columns: usize,
}

impl NpyWriter {
    /// Starts a file whose rows have this many columns.
    pub fn create(path: impl AsRef<Path>, columns: usize) -> Result<Self> {
        let path = path.as_ref();
        if columns == 0 {
            return Err(Error::setting("an array needs at least one column"));
        }
        let create = || {
            let staged = StagedFile::new(path)?;
            staged.file().write_all(&header(0, columns))?;
            Ok(Self {
                buffer: BufWriter::new(staged.file().try_clone()?),
                staged,
                path: path.into(),
                rows: 0,
                columns,
            })
        };
        create().map_err(Error::writing(path))
    }

    /// Adds whole rows.
    pub fn write(&mut self, rows: &[f64]) -> Result<()> {
        check_length("whole rows", rows.len().next_multiple_of(self.columns), rows.len())?;
        self.rows += (rows.len() / self.columns) as u64;
        self.buffer.write_all(bytemuck::cast_slice(rows)).map_err(Error::writing(&self.path))
    }

    /// Puts the file in its place.
    pub fn finish(self) -> Result<()> {
        let Self { staged, buffer, path, rows, columns } = self;
        let finish = || {
            let mut file = buffer.into_inner()?;
            file.rewind()?;
            file.write_all(&header(rows, columns))?;
            drop(file);
            staged.commit()
        };
        finish().map_err(Error::writing(&path))
    }
}

/// A `.npy` file of known size, whose rows any thread can map and fill.
pub(crate) struct MappedOutput<'a> {
    staged: StagedFile,
    path: &'a Path,
    columns: usize,
}

impl<'a> MappedOutput<'a> {
    pub(crate) fn create(path: &'a Path, rows: u64, columns: usize) -> Result<Self> {
        let create = || {
            let len = rows
                .checked_mul(8 * columns as u64)
                .and_then(|len| len.checked_add(HEADER_LEN as u64));
            let staged = StagedFile::new(path)?;
            staged.file().write_all(&header(rows, columns))?;
            // Now a full disk is an error. While writing to a map it would be a crash.
            fs4::FileExt::allocate(staged.file(), len.ok_or(io::ErrorKind::FileTooLarge)?)?;
            Ok(Self { staged, path, columns })
        };
        create().map_err(Error::writing(path))
    }

    /// Each row may be asked for once.
    pub(crate) fn window(&self, rows: Range<u64>) -> Result<Window> {
        let offset = HEADER_LEN as u64 + rows.start * 8 * self.columns as u64;
        Window::new(self.staged.file(), offset, (rows.end - rows.start) as usize * self.columns)
            .map_err(Error::writing(self.path))
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.staged.commit().map_err(Error::writing(self.path))
    }
}
