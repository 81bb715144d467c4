//! Sizes and shares, as people write and read them.

const BINARY_UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
const MIN_RATE: f64 = 1000.0;

/// Bytes a second, from such as `20MiB`, `500kB/s` or `1.5G`.
pub fn parse_rate(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let size = lower.strip_suffix("/s").unwrap_or(&lower);
    let (number, unit) = size.split_at(size.find(|it: char| it.is_alphabetic()).unwrap_or(size.len()));
    let factor = match unit {
        "" | "b" => Some(1u64),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "k" | "ki" | "kib" => Some(1 << 10),
        "m" | "mi" | "mib" => Some(1 << 20),
        "g" | "gi" | "gib" => Some(1 << 30),
        _ => None,
    };
    match number.trim().parse::<f64>().ok().zip(factor).map(|(number, factor)| number * factor as f64) {
        Some(rate) if rate >= MIN_RATE => Ok(rate as u64),
        Some(_) => Err("the least is 1kB a second; give a unit, as in 20MiB".to_owned()),
        None => Err("write the bytes a second as a number and a unit, as in 500KiB, 20MiB or 1GB".to_owned()),
    }
}

/// The sign is required, as `0.5` could mean a half or a two-hundredth.
pub fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    percent
        .filter(|percent| *percent / 100.0 > 0.0 && *percent <= 100.0)
        .ok_or_else(|| "write a percentage above 0 and up to 100, with its sign, as in 5% or 0.1%".to_owned())
}

pub fn size(bytes: i64) -> String {
    match (bytes.max(1).ilog2() as usize / 10).min(BINARY_UNITS.len() - 1) {
        0 => format!("{bytes} B"),
        power => format!("{:.1} {}", bytes as f64 / (1u64 << (10 * power)) as f64, BINARY_UNITS[power]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_take_the_usual_spellings() {
        let rates = ["20MiB", "20m", " 20 mib/s", "1.5kB", "4096"].map(|text| parse_rate(text).unwrap());
        assert_eq!(rates, [20 << 20, 20 << 20, 20 << 20, 1500, 4096]);
        assert!(
            ["", "20", "0", "-1M", "MiB", "inf", "20Mbit", "2é"].iter().all(|text| parse_rate(text).is_err())
        );
    }

    #[test]
    fn shares_need_their_sign() {
        assert_eq!(["5%", "0.1 %", "100%"].map(parse_percent), [5.0, 0.1, 100.0].map(Ok));
        assert!(["0.5", "0%", "101%", "NaN%", "%"].iter().all(|text| parse_percent(text).is_err()));
    }

    #[test]
    fn sizes_use_the_unit_that_fits() {
        assert_eq!([0, 1023, 1536, 20 << 20].map(size), ["0 B", "1023 B", "1.5 KiB", "20.0 MiB"]);
    }
}
