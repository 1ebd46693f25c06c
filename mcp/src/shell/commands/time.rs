//! `date`, and the reading and printing of times for other commands.

use jiff::{
    ZonedDateTime,
    fmt::strtime::{BrokenDownTime, Config, PosixCustom},
    tz::TimeZone,
};
use sandfs_core::Timestamp;

use super::{Arguments, Command, Failure, Outcome, Process};

pub(super) const COMMANDS: &[Command] = &[Command::blocking(
    "date",
    "-d --date DATE, -r --reference FILE, -u --utc --universal, -R --rfc-email, \
     -I --iso-8601 [date|hours|minutes|seconds|ns], --rfc-3339 date|seconds|ns",
    "[+FORMAT]",
    date,
)];

/// The format in which `stat` and `diff -u` print a time.
pub(super) const FULL_TIME: &str = "%Y-%m-%d %H:%M:%S.%N %z";

/// Returns the zone that the script's `TZ` names, or UTC. The machine's own zone plays no part.
pub(super) fn zone(p: &Process<'_>) -> Outcome<TimeZone> {
    let name = p.variables().get("TZ").map_or("", String::as_str).trim_start_matches(':');
    if name.is_empty() {
        return Ok(TimeZone::UTC);
    }
    let found = TimeZone::get(name).or_else(|_| TimeZone::posix(name));
    found.map_err(|_| Failure::Unsupported(format!("the time zone {name} is not known")))
}

pub(super) fn in_zone(time: Timestamp, zone: TimeZone) -> ZonedDateTime {
    jiff::Timestamp::from_nanosecond(time.0.into()).unwrap_or_default().to_zoned_datetime(zone)
}

fn strftime(time: &ZonedDateTime, format: &str) -> Outcome<String> {
    let config = Config::new().custom(PosixCustom::new());
    let text = BrokenDownTime::from(time).to_string_with_config(&config, format);
    text.map_err(|cause| Failure::Unsupported(format!("{format} is not supported: {cause}")))
}

pub(super) fn format(p: &Process<'_>, time: Timestamp, format: &str) -> Outcome<String> {
    strftime(&in_zone(time, zone(p)?), format)
}

fn parse_in(zone: TimeZone, text: &str) -> Outcome<ZonedDateTime> {
    let now = in_zone(Timestamp::now(), zone.clone());
    let parsed = parse_datetime::parse_datetime_at_date(now, text).ok();
    let time = parsed.and_then(|it| it.into_zoned()).ok_or(format!("invalid date '{text}'"))?;
    Ok(time.with_time_zone(zone))
}

/// Reads a date as GNU's `-d` does.
pub(super) fn parse(p: &Process<'_>, text: &str) -> Outcome<Timestamp> {
    let nanoseconds = parse_in(zone(p)?, text)?.timestamp().as_nanosecond();
    let time = i64::try_from(nanoseconds).map(Timestamp);
    time.map_err(|_| Failure::Unsupported(format!("the date '{text}' is out of range")))
}

fn date(p: &mut Process<'_>, args: &Arguments) -> Outcome {
    let mut formats = Vec::new();
    if let [Some(operand)] = args.at_most()? {
        formats.push(operand.strip_prefix('+').ok_or("the date cannot be set")?);
    }
    for flag in &args.flags {
        formats.push(match (flag.name, flag.values.first().map_or("date", String::as_str)) {
            ("-R", _) => "%a, %d %b %Y %H:%M:%S %z",
            ("-I" | "--rfc-3339", "date") => "%Y-%m-%d",
            ("-I", "hours") => "%Y-%m-%dT%H%:z",
            ("-I", "minutes") => "%Y-%m-%dT%H:%M%:z",
            ("-I", "seconds") => "%Y-%m-%dT%H:%M:%S%:z",
            ("-I", _) => "%Y-%m-%dT%H:%M:%S,%N%:z",
            ("--rfc-3339", "seconds") => "%Y-%m-%d %H:%M:%S%:z",
            ("--rfc-3339", _) => "%Y-%m-%d %H:%M:%S.%N%:z",
            _ => continue,
        });
    }
    let format = match formats[..] {
        [] => "%a %b %e %H:%M:%S %Z %Y",
        [format] => format,
        _ => return Err("multiple output formats specified".into()),
    };
    let zone = if args.has("-u") { TimeZone::UTC } else { zone(p)? };
    let time = match (args.value("-d"), args.value("-r")) {
        (Some(_), Some(_)) => return Err("-d and -r exclude each other".into()),
        (Some(text), None) => parse_in(zone, text)?,
        (None, Some(name)) => in_zone(p.stat(name)?.mtime, zone),
        (None, None) => in_zone(Timestamp::now(), zone),
    };
    p.println(&strftime(&time, format)?);
    Ok(())
}
