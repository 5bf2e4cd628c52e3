//! Draws a plot as SVG, with plotters.
//!
//! The colours are the light theme's. `style/charts.css` selects them by value and overrides them for the dark theme.

use super::{
    Axis, CROSS, Form, Plot, Point, Series,
    axis::PlottersAxis,
    labels::{self, Rect},
};
use plotters::{
    coord::Shift,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};
use std::f64::consts::TAU;

/// The Okabe-Ito palette, which colour-blind readers can tell apart. Each colour also has its own marker shape.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0x00, 0x72, 0xB2),
    RGBColor(0xD5, 0x5E, 0x00),
    RGBColor(0x00, 0x9E, 0x73),
    RGBColor(0xCC, 0x79, 0xA7),
    RGBColor(0xE6, 0x9F, 0x00),
    RGBColor(0x56, 0xB4, 0xE9),
];
const INK: RGBColor = RGBColor(0x44, 0x4D, 0x5C);
const NEUTRAL: RGBColor = RGBColor(0x8A, 0x93, 0xA3);
const GRID: RGBColor = RGBColor(0xE3, 0xE6, 0xEC);
const PAPER: RGBColor = RGBColor(0xFF, 0xFF, 0xFF);

/// The highest opacity of a labelled tile. Text on a darker tile would be hard to read.
const MAX_LABELLED_OPACITY: f64 = 0.6;

/// At most this many points are named. More names could not be read.
const MAX_NAMED: usize = 24;

const SIZE: (u32, u32) = (480, 360);
/// `LEFT`, `BOTTOM` and `MARGIN` are the space around the plotting area, in pixels.
const LEFT: u32 = 72;
const BOTTOM: u32 = 56;
const MARGIN: u32 = 12;

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type DrawResult = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// The plot as a page shows it. The title and the legend are left to the surrounding HTML.
pub fn plot(plot: &Plot) -> String {
    svg(SIZE, |canvas| axes_and_series(canvas, plot))
}

/// The plot as a standalone figure: on a white background, with its title, scope and legend drawn below it.
pub fn figure(plot: &Plot) -> String {
    const INCHES: f64 = 3.25;
    const LINE: i32 = 26;
    type LegendEntry<'a> = (&'a str, Box<dyn Fn(&Canvas, (i32, i32)) -> DrawResult + 'a>);
    let mut legend: Vec<LegendEntry> = Vec::new();
    legend.extend(plot.series.iter().map(|series| -> LegendEntry {
        (&series.name, Box::new(move |canvas, position| swatch(canvas, series, position)))
    }));
    legend.extend(plot.guide.iter().map(|(name, _)| -> LegendEntry {
        (name, Box::new(|canvas, (x, y)| dashed(canvas, vec![(x - 11, y), (x + 11, y)])))
    }));
    legend.extend(
        super::has_cross(plot)
            .then(|| -> LegendEntry { (CROSS, Box::new(|canvas, position| cross(canvas, INK, position))) }),
    );
    let columns = if legend.iter().all(|(name, _)| name.chars().count() <= 20) { 2 } else { 1 };
    let headings: Vec<_> =
        [(&plot.title, &BLACK), (&plot.scope, &INK)].into_iter().filter(|heading| !heading.0.is_empty()).collect();
    let size = (SIZE.0, SIZE.1 + LINE as u32 * (legend.len().div_ceil(columns) + headings.len()) as u32 + MARGIN);
    let middle_of = |line: usize| SIZE.1 as i32 + LINE * line as i32 + LINE / 2;
    let image = svg(size, |canvas| {
        axes_and_series(&canvas.split_vertically(SIZE.1).0, plot)?;
        // Long text is set in a smaller font, so that it is never cut off.
        let write = |text: &str, position: (i32, i32), colour| {
            let size = (2 * (SIZE.0 as usize - position.0 as usize) / text.chars().count().max(1)).clamp(4, 19);
            canvas.draw_text(text, &font(size as u32).color(colour).pos(Pos::new(HPos::Left, VPos::Center)), position)
        };
        for (line, &(text, colour)) in headings.iter().enumerate() {
            write(text, (MARGIN as i32, middle_of(line)), colour)?;
        }
        legend.iter().enumerate().try_for_each(|(index, (name, draw))| {
            let x = MARGIN as i32 + 11 + (index % columns) as i32 * SIZE.0 as i32 / 2;
            let y = middle_of(headings.len() + index / columns);
            draw(canvas, (x, y)).and_then(|()| write(name, (x + 18, y), &INK))
        })
    });
    // The axis labels reach the edges of the canvas, so the image gets an extra margin on each side.
    let ((width, height), padded_width) = (size, size.0 + 2 * MARGIN);
    let (pixel_size, height_inches) = (
        format!(r#"width="{width}" height="{height}" viewBox="0 0 {width} {height}""#),
        INCHES * f64::from(height) / f64::from(padded_width),
    );
    let image = image.replacen(
        &pixel_size,
        &format!(r#"width="{INCHES}in" height="{height_inches:.3}in" viewBox="-{MARGIN} 0 {padded_width} {height}""#),
        1,
    );
    let image = image.replacen(
        '>',
        &format!(r#"><rect x="-{MARGIN}" width="{padded_width}" height="{height}" fill="white"/>"#),
        1,
    );
    // XML cannot represent most control characters, U+FFFE or U+FFFF, so they are replaced with spaces.
    image
        .replace(|letter: char| letter.is_control() && letter != '\n' || matches!(letter, '\u{fffe}' | '\u{ffff}'), " ")
}

fn axes_and_series(canvas: &Canvas, plot: &Plot) -> DrawResult {
    let mut builder = ChartBuilder::on(canvas);
    builder.margin_top(MARGIN).margin_right(MARGIN).y_label_area_size(left_margin(plot)).x_label_area_size(BOTTOM);
    let mut chart = builder.build_cartesian_2d(PlottersAxis(plot.x.clone()), PlottersAxis(plot.y.clone()))?;
    let mut mesh = chart.configure_mesh();
    mesh.light_line_style(TRANSPARENT).bold_line_style(GRID).axis_style(INK).label_style(font(18));
    if plot.series.iter().any(Series::is_tiled) {
        mesh.disable_mesh();
    }
    mesh.axis_desc_style(font(19)).x_desc(&plot.x.label).y_desc(&plot.y.label).draw()?;

    let pixel = |x, y| chart.backend_coord(&(x, y));
    if let Some((_, corners)) = &plot.guide {
        let within = |value: f64, axis: &Axis| value.max(axis.range.start).min(axis.range.end);
        dashed(canvas, corners.iter().map(|&(x, y)| pixel(within(x, &plot.x), within(y, &plot.y))).collect())?;
    }
    let is_crowded = plot
        .series
        .iter()
        .filter(|series| series.form != Form::Rows)
        .flat_map(|series| &series.points)
        .filter(|point| point.x_interval.is_some())
        .count()
        > 6;
    for series in &plot.series {
        if series.is_tiled() {
            tiles(canvas, series, &pixel)
        } else {
            lines(canvas, series, &plot.x, &pixel, is_crowded)
        }?;
    }
    // The baseline is the first series. Drawing in reverse order keeps its markers on top.
    for series in plot.series.iter().rev().filter(|series| !series.is_tiled()) {
        for point in series.marked() {
            let position = pixel(point.x, point.y);
            if point.is_struck { cross(canvas, colour(series), position) } else { marker(canvas, series, position) }?;
        }
    }
    names(canvas, plot, &pixel)
}

/// A plot whose vertical axis has no title or ticks needs no room for them.
fn left_margin(plot: &Plot) -> u32 {
    if plot.y.label.is_empty() && plot.y.ticks.is_empty() { 2 * MARGIN } else { LEFT }
}

/// A point's position from the top left corner, as fractions of the image's width and height.
pub fn share_of_canvas(plot: &Plot, point: &Point) -> (f64, f64) {
    let left = f64::from(left_margin(plot)) + plot.x.share(point.x) * f64::from(SIZE.0 - left_margin(plot) - MARGIN);
    let top = f64::from(MARGIN) + (1.0 - plot.y.share(point.y)) * f64::from(SIZE.1 - BOTTOM - MARGIN);
    (left / f64::from(SIZE.0), top / f64::from(SIZE.1))
}

pub fn legend_icon(series: &Series) -> String {
    svg((22, 22), |canvas| swatch(canvas, series, (11, 11)))
}

fn swatch(canvas: &Canvas, series: &Series, (x, y): (i32, i32)) -> DrawResult {
    match series.is_tiled() {
        true => canvas
            .draw(&Rectangle::new([(x - 9, y - 9), (x + 9, y + 9)], colour(series).mix(MAX_LABELLED_OPACITY).filled())),
        false => marker(canvas, series, (x, y)),
    }
}

pub fn cross_legend_icon() -> String {
    svg((22, 22), |canvas| cross(canvas, INK, (11, 11)))
}

pub fn guide_legend_icon() -> String {
    svg((22, 22), |canvas| dashed(canvas, vec![(0, 11), (22, 11)]))
}

fn svg(size: (u32, u32), draw: impl FnOnce(&Canvas) -> DrawResult) -> String {
    let mut text = String::new();
    let canvas = SVGBackend::with_string(&mut text, size).into_drawing_area();
    draw(&canvas).and_then(|()| canvas.present()).expect("drawing into a string does no I/O");
    drop(canvas);
    text
}

fn font(size: u32) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK)
}

fn colour(series: &Series) -> RGBColor {
    if series.is_neutral { NEUTRAL } else { COLOURS[series.style % COLOURS.len()] }
}

fn dashed(canvas: &Canvas, corners: Vec<(i32, i32)>) -> DrawResult {
    canvas.draw(&plotters::element::DashedPathElement::new(corners, 6, 5, INK.stroke_width(1)))
}

fn tiles(canvas: &Canvas, series: &Series, pixel: &dyn Fn(f64, f64) -> (i32, i32)) -> DrawResult {
    for &Point { x, y, shade, is_chosen, ref label, .. } in &series.points {
        let ((left, top), (right, bottom)) = (pixel(x - 0.5, y + 0.5), pixel(x + 0.5, y - 0.5));
        let (corners, max_opacity) =
            ([(left + 1, top + 1), (right, bottom)], if label.is_some() { MAX_LABELLED_OPACITY } else { 1.0 });
        canvas.draw(&Rectangle::new(corners, colour(series).mix(0.03 + (max_opacity - 0.03) * shade).filled()))?;
        if is_chosen {
            canvas.draw(&Rectangle::new([(left + 2, top + 2), (right - 1, bottom - 1)], INK.stroke_width(2)))?;
        }
        if let Some(text) = label {
            let size = (1.7 * f64::from(right - left - 4) / text.chars().count().max(7) as f64).min(20.0) as u32;
            canvas.draw_text(
                text,
                &font(size + 2).color(&BLACK).pos(Pos::new(HPos::Center, VPos::Center)),
                pixel(x, y),
            )?;
        }
    }
    Ok(())
}

fn cross(canvas: &Canvas, colour: RGBColor, (x, y): (i32, i32)) -> DrawResult {
    [5, -5]
        .into_iter()
        .try_for_each(|up| canvas.draw(&PathElement::new([(x - 5, y + up), (x + 5, y - up)], colour.stroke_width(3))))
}

/// Draws a series' error bars and, unless it is a scatter plot, the line through its points.
fn lines(
    canvas: &Canvas,
    series: &Series,
    x_axis: &Axis,
    pixel: &dyn Fn(f64, f64) -> (i32, i32),
    is_crowded: bool,
) -> DrawResult {
    let whisker = |from: (i32, i32), to: (i32, i32), (dx, dy): (i32, i32)| {
        let cap = |(x, y)| vec![(x - dx, y - dy), (x + dx, y + dy)];
        let (opacity, width) = if is_crowded && !series.is_baseline { (0.35, 1) } else { (0.5, 2) };
        let style = colour(series).mix(opacity).stroke_width(width);
        [vec![from, to], cap(from), cap(to)]
            .into_iter()
            .try_for_each(|path| canvas.draw(&PathElement::new(path, style)))
    };
    for &Point { x, y, x_interval, y_interval, .. } in &series.points {
        x_interval.map_or(Ok(()), |(low, high)| whisker(pixel(low, y), pixel(high, y), (0, 4)))?;
        y_interval.map_or(Ok(()), |(low, high)| whisker(pixel(x, low), pixel(x, high), (4, 0)))?;
    }
    if matches!(series.form, Form::Points | Form::Rows) {
        return Ok(());
    }
    series.unbroken_runs(x_axis).try_for_each(|run| {
        let path: Vec<_> = run.iter().map(|point| pixel(point.x, point.y)).collect();
        canvas.draw(&PathElement::new(path, colour(series).stroke_width(2)))
    })
}

/// Draws one marker, which is hollow for a baseline. When there are more series than colours, each pass through the
/// palette shifts the shapes by one, so that a reused colour gets a different shape.
fn marker(canvas: &Canvas, series: &Series, (x, y): (i32, i32)) -> DrawResult {
    // (corners, radius, rotation in turns) for a circle, square, triangle, diamond, inverted triangle and pentagon.
    const SHAPES: [(u32, f64, f64); 6] =
        [(0, 6.0, 0.0), (4, 7.5, 0.125), (3, 8.0, 0.0), (4, 7.5, 0.0), (3, 8.0, 0.5), (5, 7.0, 0.0)];
    let (corners, radius, rotation) = SHAPES[(series.style + series.style / COLOURS.len()) % SHAPES.len()];
    let scale = if series.form == Form::Points { 1.2 } else { 0.85 };
    let fill = if series.is_baseline { PAPER } else { colour(series) }.filled();
    let edge = colour(series).stroke_width(2);
    if corners == 0 {
        return [fill, edge]
            .into_iter()
            .try_for_each(|style| canvas.draw(&Circle::new((x, y), (radius * scale) as i32, style)));
    }
    let corner = |index| {
        let (sine, cosine) = (TAU * (f64::from(index) / f64::from(corners) + rotation)).sin_cos();
        (x + (radius * scale * sine).round() as i32, y - (radius * scale * cosine).round() as i32)
    };
    let outline: Vec<_> = (0..=corners + 1).map(corner).collect();
    canvas.draw(&Polygon::new(outline.clone(), fill))?;
    canvas.draw(&PathElement::new(outline, edge))
}

/// Writes the points' names. A name that had to go far from its point is joined to it by a line.
fn names(canvas: &Canvas, plot: &Plot, pixel: &dyn Fn(f64, f64) -> (i32, i32)) -> DrawResult {
    let area =
        Rect { left: left_margin(plot) as i32 + 4, top: 0, right: SIZE.0 as i32, bottom: (SIZE.1 - BOTTOM) as i32 - 2 };
    let (mut named, mut markers, style) = (Vec::new(), Vec::new(), Pos::new(HPos::Left, VPos::Center));
    let mut bars = Vec::new();
    for series in plot.series.iter().filter(|series| !series.is_tiled()) {
        for point in series.marked() {
            let (x, y) = pixel(point.x, point.y);
            markers.push((x, y));
            let [(left, bottom), (right, top)] = [0, 1].map(|end| pixel(point.x_extent()[end], point.y_extent()[end]));
            bars.push(Rect { left, right, top: y - 4, bottom: y + 4 });
            bars.push(Rect { left: x - 4, right: x + 4, top, bottom });
            match &point.label {
                Some(text) if series.form == Form::Rows => {
                    let size = (1000 / text.chars().count().max(1) as u32).clamp(8, 18);
                    canvas.draw_text(text, &font(size).color(&BLACK).pos(style), (area.left + 4, y - 17))?;
                }
                text => named.extend(text.as_deref().map(|text| ((x, y), text))),
            }
        }
    }
    named.truncate(MAX_NAMED);
    for (&((x, y), text), place) in named.iter().zip(labels::place(&named, &markers, &bars, area)) {
        let middle = (place.top + place.bottom) / 2;
        let nearest = (x.clamp(place.left, place.right), y.clamp(place.top, place.bottom));
        if (nearest.1 - y).abs() > 12 {
            canvas.draw(&PathElement::new([(x, y), nearest], INK.mix(0.5).stroke_width(1)))?;
        }
        let (side, anchor) = if place.right <= x { (HPos::Right, place.right) } else { (HPos::Left, place.left) };
        canvas.draw_text(text, &font(18).color(&BLACK).pos(Pos::new(side, VPos::Center)), (anchor, middle))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_point(text: &str) -> Plot {
        let points = vec![Point { x: 0.25, y: 0.9, label: Some(text.into()), ..Point::default() }];
        Plot::new(text, (Axis::unit(text), Axis::percent(text)), vec![Series::new(text, 0, Form::Points, points)], &[])
    }

    #[test]
    fn text_in_a_chart_is_never_markup() {
        let image = plot(&one_point("<script>&"));
        assert_eq!((image.matches("&lt;script&gt;&amp;").count(), image.contains("<script")), (3, false));
    }

    #[test]
    fn a_points_link_lies_over_its_marker() {
        let chart = one_point("");
        let image = plot(&chart);
        let centre = |name: &str| image.split(name).nth(1).and_then(|rest| rest.split('"').nth(1)?.parse::<f64>().ok());
        let (left, top) = share_of_canvas(&chart, &chart.series[0].points[0]);
        assert!((centre(" cx=").unwrap() - left * f64::from(SIZE.0)).abs() <= 1.5);
        assert!((centre(" cy=").unwrap() - top * f64::from(SIZE.1)).abs() <= 1.5);
    }
}
