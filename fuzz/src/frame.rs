//! The frame of the binary files, made here so that no checksum stops a mutation.
//!
//! An input is *loose* if it starts with `{`: a header, a zero byte, and a body. Any other is a
//! file as it stands.

pub const TAPE: &[u8; 8] = b"respoolT";
pub const PARTIAL: &[u8; 8] = b"respoolP";
pub const CHECKPOINT: &[u8; 8] = b"respoolC";

/// The header and the body of a loose input.
pub fn parts(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut parts = input.splitn(2, |&byte| byte == 0);
    input.starts_with(b"{").then(|| (parts.next().unwrap(), parts.next().unwrap_or_default()))
}

/// The file that an input stands for.
pub fn file(magic: &[u8; 8], input: &[u8]) -> Vec<u8> {
    parts(input).map_or_else(|| input.into(), |(header, body)| sealed(magic, header, body))
}

pub fn sealed(magic: &[u8; 8], header: &[u8], body: &[u8]) -> Vec<u8> {
    let lengths = [header.len(), body.len()].map(|len| (len as u64).to_le_bytes());
    let checked = [lengths.as_flattened(), header, body].concat();
    [&magic[..], &1_u32.to_le_bytes(), &crc32fast::hash(&checked).to_le_bytes(), &checked].concat()
}

/// The loose input that stands for a sound file.
pub fn loose(file: &[u8]) -> Vec<u8> {
    let header_len = u64::from_le_bytes(file[16..24].try_into().unwrap());
    let (header, body) = file[32..].split_at(header_len as usize);
    [header, &[0], body].concat()
}
