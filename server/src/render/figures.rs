//! Converts a chart's SVG to PNG or PDF. The fonts are embedded in the binary, so a figure looks the same on every
//! machine.

use crate::fonts::FONTS;
use domain::{Result, error::Context};
use resvg::{
    tiny_skia::{Pixmap, Transform},
    usvg::{Options, Tree},
};

const PNG_DPI: f32 = 600.0;
const METRES_PER_INCH: f32 = 0.0254;
const SVG_DPI: f32 = 96.0;
const DRAWING: &str = "cannot draw the figure";

fn tree(svg: &str) -> Result<Tree> {
    let mut options = Options::default();
    options.fontdb_mut().load_font_data(dejavu::sans::regular().into());
    for font in FONTS.iter().filter(|font| font.is_for_other_scripts() && font.is_used_in(svg)) {
        options.fontdb_mut().load_font_data(wuff::decompress_woff2(font.woff2).or_failure(DRAWING)?);
    }
    options.fontdb_mut().set_sans_serif_family("DejaVu Sans");
    Tree::from_str(svg, &options).or_failure(DRAWING)
}

pub fn png(svg: &str) -> Result<Vec<u8>> {
    let (tree, scale) = (tree(svg)?, PNG_DPI / SVG_DPI);
    let [width, height] = [tree.size().width(), tree.size().height()].map(|length| (length * scale).round() as u32);
    let mut pixels = Pixmap::new(width, height).ok_or("it has no size").or_failure(DRAWING)?;
    resvg::render(&tree, Transform::from_scale(scale, scale), &mut pixels.as_mut());
    // The file records its resolution, so that a word processor places the figure at its true size.
    let (mut bytes, per_metre) = (Vec::new(), (PNG_DPI / METRES_PER_INCH).round() as u32);
    let mut encoder = png::Encoder::new(&mut bytes, width, height);
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_pixel_dims(Some(png::PixelDimensions { xppu: per_metre, yppu: per_metre, unit: png::Unit::Meter }));
    encoder.write_header().and_then(|mut writer| writer.write_image_data(pixels.data())).or_failure(DRAWING)?;
    Ok(bytes)
}

/// Text stays selectable in the PDF, and the font is embedded.
pub fn pdf(svg: &str) -> Result<Vec<u8>> {
    svg2pdf::to_pdf(&tree(svg)?, Default::default(), svg2pdf::PageOptions { dpi: SVG_DPI }).or_failure(DRAWING)
}
