//! A report as one page that needs no other file.
//!
//! The report goes in as compressed JSON in base 64, so nothing from the user's program is ever markup.
//! The scripts put it on the page as text only.

use std::io::BufWriter;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;

use crate::Report;

const SCRIPT: &str = concat!(
    include_str!("../page/common.js"),
    include_str!("../page/layout.js"),
    include_str!("../page/graph.js"),
    include_str!("../page/timeline.js"),
    include_str!("../page/details.js"),
    include_str!("../page/tables.js"),
    include_str!("../page/main.js"),
);

impl Report {
    /// A whole HTML document.
    pub fn to_html(&self) -> String {
        let mut compressed = Vec::new();
        let encoder = BufWriter::new(ZlibEncoder::new(&mut compressed, Compression::new(3)));
        serde_json::to_writer(encoder, self).expect("a report is plain data, and memory takes it");
        include_str!("../page/page.html")
            .replacen("/* style */", include_str!("../page/style.css"), 1)
            .replacen("/* script */", SCRIPT, 1)
            .replacen("/* report */", &BASE64_STANDARD.encode(compressed), 1)
    }
}
