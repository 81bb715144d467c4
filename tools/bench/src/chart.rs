//! Draws the headline figures as bars, in one SVG file that suits light and dark pages.

use crate::report::{ODRAZ, Table};

const PANEL_WIDTH: f64 = 460.0;
const PANEL_HEIGHT: f64 = 160.0;
const PANELS_PER_ROW: usize = 2;
const LABEL_WIDTH: f64 = 190.0;
const LONGEST_BAR: f64 = 190.0;
const BAR_STEP: f64 = 24.0;
const STYLE: &str = "text{font:12px sans-serif;fill:#1f2328}.title{font-weight:bold;font-size:13px}\
    .page{fill:#fff}.own{fill:#0969da}.peer{fill:#8c959f}\
    @media(prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117}.own{fill:#4493f8}}";

/// A panel for each charted column. Its bars are medians, on a linear scale from zero.
pub fn draw(tables: &[Table]) -> String {
    let columns = tables.iter().flat_map(|table| (0..table.columns.len()).map(move |index| (table, index)));
    let panels: Vec<_> = columns.filter_map(|(table, index)| panel(table, index)).collect();
    let width = PANEL_WIDTH * PANELS_PER_ROW as f64;
    let height = PANEL_HEIGHT * panels.len().div_ceil(PANELS_PER_ROW) as f64;
    let place = |(number, panel): (usize, &String)| {
        let (x, y) = ((number % PANELS_PER_ROW) as f64, (number / PANELS_PER_ROW) as f64);
        format!("<g transform=\"translate({} {})\">\n{panel}</g>\n", x * PANEL_WIDTH, y * PANEL_HEIGHT)
    };
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\">\n<style>{STYLE}</style>\n\
         <rect class=\"page\" width=\"{width}\" height=\"{height}\"/>\n{}</svg>\n",
        panels.iter().enumerate().map(place).collect::<String>()
    )
}

/// All words in it are constants of the benchmarks, so none needs escaping.
fn panel(table: &Table, index: usize) -> Option<String> {
    let column = &table.columns[index];
    let case = column.charted_case?;
    let rows = table.rows.iter().filter(|row| row.case == case);
    let bars: Vec<_> = rows.map(|row| (row.peer, row.spread(index).median)).collect();
    let highest = bars.iter().map(|(_, value)| *value).reduce(f64::max)?;
    let bar = |(number, (peer, value)): (usize, &(&str, f64))| {
        let (y, length) = (54.0 + BAR_STEP * number as f64, (LONGEST_BAR * value / highest).max(1.0));
        let (class, baseline) = (if *peer == ODRAZ { "own" } else { "peer" }, y + 12.0);
        format!(
            "<text x=\"16\" y=\"{baseline}\">{peer}</text>\
             <rect class=\"{class}\" x=\"{}\" y=\"{y}\" width=\"{length:.1}\" height=\"16\" rx=\"1\"/>\
             <text x=\"{:.1}\" y=\"{baseline}\">{value:.2$}</text>\n",
            16.0 + LABEL_WIDTH,
            22.0 + LABEL_WIDTH + length,
            column.decimals
        )
    };
    Some(format!(
        "<text class=\"title\" x=\"16\" y=\"24\">{}: {}</text><text x=\"16\" y=\"42\">{case}</text>\n{}",
        table.title,
        column.name,
        bars.iter().enumerate().map(bar).collect::<String>()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::Round;
    use crate::report::Column;

    #[test]
    fn bars_are_in_proportion_and_show_only_the_charted_case() {
        const COLUMNS: &[Column] = &[Column::new("CPU", 1).charted("lz4"), Column::new("MiB", 0)];
        let mut table = Table::new("Backlog", COLUMNS);
        for (case, peer, cpu) in [("lz4", ODRAZ, 1.0), ("lz4", "Kafka", 4.0), ("zstd", "Kafka", 9.0)] {
            table.record(Round { number: 0, is_measured: true }, case, peer, &[cpu, 50.0]);
        }
        let svg = draw(&[table]);
        assert!(svg.contains("width=\"47.5\"") && svg.contains("width=\"190.0\""), "{svg}");
        assert!(!svg.contains(">9.0<") && !svg.contains("MiB"), "{svg}");
    }
}
