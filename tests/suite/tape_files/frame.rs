//! The frame of the binary files.

use serde_json::Value;

/// Takes a file apart as `docs/files.md` describes it.
pub fn header_and_body(file: &[u8]) -> (Value, Vec<u8>) {
    let (header, body) =
        file[32..].split_at(u64::from_le_bytes(file[16..24].try_into().unwrap()) as usize);
    (serde_json::from_slice(header).unwrap(), body.to_vec())
}

/// A file of the same kind, with the right lengths and checksum.
pub fn sealed(like: &[u8], header: &Value, body: &[u8]) -> Vec<u8> {
    let header = header.to_string().into_bytes();
    let checked = [
        &(header.len() as u64).to_le_bytes()[..],
        &(body.len() as u64).to_le_bytes(),
        &header,
        body,
    ]
    .concat();
    [&like[..12], &crc32fast::hash(&checked).to_le_bytes(), &checked].concat()
}
