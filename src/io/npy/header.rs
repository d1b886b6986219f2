//! The header. It is read here rather than by a library, so that no size in it is taken on trust.

use crate::{
    Limit,
    io::{Refusal, table::CellOrder},
};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// This machine's byte order, as NumPy writes it.
const NATIVE: char = if cfg!(target_endian = "little") { '<' } else { '>' };
/// The length of the headers that we write, which is enough for any shape.
pub(super) const HEADER_LEN: usize = 128;

#[derive(Debug)]
pub(super) struct NpyHeader {
    /// Where the numbers start.
    pub(super) start: usize,
    /// Whether the numbers are `f32` rather than `f64`.
    pub(super) single: bool,
    pub(super) order: CellOrder,
    pub(super) rows: usize,
    pub(super) columns: usize,
}

impl NpyHeader {
    /// Also checks that the rest of `file` is exactly the numbers, and that they are aligned.
    pub(super) fn parse(file: &[u8]) -> Result<Self, Refusal> {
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
            order if order.starts_with("True") => CellOrder::Columns,
            order if order.starts_with("False") => CellOrder::Rows,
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

/// The header of an array of `f64` in C order.
pub(super) fn header(rows: u64, columns: usize) -> Vec<u8> {
    const TEXT_LEN: usize = HEADER_LEN - 10;
    let text = format!(
        "{{'descr': '{NATIVE}f8', 'fortran_order': False, 'shape': ({rows}, {columns}), }}"
    );
    let text = format!("{text:<0$}\n", TEXT_LEN - 1);
    [MAGIC, &[1, 0], &(TEXT_LEN as u16).to_le_bytes(), text.as_bytes()].concat()
}
