//! SQLite databases, as their schema and the rows of each table.

use std::{borrow::Cow, io::Read};

use rusqlite::{Connection, MAIN_DB, config::DbConfig, types::ValueRef};

use crate::{
    Problem, Status,
    document::{Body, Document, Identity, Section},
    format::{Description, Format, Outcome, Sample, fingerprint},
    table::Table,
};

pub(crate) struct Sqlite;

const MAGIC: &[u8] = b"SQLite format 3\0";
/// The offset of the two bytes that say whether the database has a write-ahead log.
const JOURNAL_VERSIONS: usize = 18;

/// Formats a value so that values of different types never look alike. `NULL` is an empty cell.
fn value_text(value: ValueRef<'_>) -> Cow<'_, str> {
    match value {
        ValueRef::Null => "".into(),
        ValueRef::Integer(number) => number.to_string().into(),
        ValueRef::Real(number) => format!("{number:?}").into(),
        ValueRef::Text(bytes) => match str::from_utf8(bytes) {
            Ok(text)
                if text.is_empty()
                    || text.starts_with(['\'', '['])
                    || text.parse::<f64>().is_ok() =>
            {
                format!("'{text}'").into()
            }
            Ok(text) => text.into(),
            Err(_) => format!("'{}'", bytes.escape_ascii()).into(),
        },
        ValueRef::Blob(bytes) => format!("[blob of {}]", fingerprint(bytes)).into(),
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn read_table(database: &Connection, name: &str) -> rusqlite::Result<Table> {
    let mut statement = database.prepare(&format!("SELECT * FROM {} NOT INDEXED", quoted(name)))?;
    let mut table = Table::default();
    table.names = statement.column_names().map(Into::into).collect();
    let mut keys =
        database.prepare("SELECT name FROM pragma_table_info(?1) WHERE pk > 0 ORDER BY pk")?;
    for key in keys.query_map([name], |row| row.get::<_, String>(0))? {
        let key = key?;
        table.key.extend(table.names.iter().position(|it| *it == key).map(|it| it as u32));
    }
    let mut rows = statement.query([])?;
    let mut number = 0;
    while let Some(row) = rows.next()? {
        number += 1;
        for column in 0..table.names.len() {
            table.push_value(number, column as u32, &value_text(row.get_ref(column)?));
        }
        // A table stores no empty row, but one that is all NULL counts.
        if table.len() as u64 != number {
            table.push_value(number, 0, "[all NULL]");
        }
    }
    Ok(table)
}

/// Opens a copy of a database in memory, so that SQLite touches no file.
fn open(bytes: &[u8]) -> rusqlite::Result<Connection> {
    let mut database = Connection::open_in_memory()?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    // A database in memory can have no log, and the log's commits are in `bytes` already.
    let [head, rest] = [&bytes[..JOURNAL_VERSIONS], &bytes[JOURNAL_VERSIONS + 2..]];
    database.deserialize_read_exact(
        MAIN_DB,
        head.chain(&[1, 1][..]).chain(rest),
        bytes.len(),
        true,
    )?;
    Ok(database)
}

fn read_database(bytes: &[u8]) -> rusqlite::Result<Document> {
    let database = open(bytes)?;
    let mut schema = Vec::new();
    let mut tables = Vec::new();
    let query = "SELECT name, sql, type = 'table' AND rootpage > 0 FROM sqlite_schema \
                 WHERE sql IS NOT NULL AND name NOT GLOB 'sqlite_*' ORDER BY tbl_name, type <> 'table', name";
    let mut statement = database.prepare(query)?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        schema.extend(row.get::<_, String>(1)?.lines().map(String::from));
        if row.get(2)? {
            let name: String = row.get(0)?;
            let table = Body::Table(read_table(&database, &name)?);
            tables.push(Section::new(format!("table {name}"), Identity::Name, table));
        }
    }
    for pragma in ["user_version", "application_id"] {
        let value: i64 = database.pragma_query_value(None, pragma, |row| row.get(0))?;
        schema.extend((value != 0).then(|| format!("PRAGMA {pragma} = {value}")));
    }
    let mut document = Document::default();
    document.add_lines("schema", schema);
    document.sections.extend(tables);
    // The check needs the extensions that the schema uses, so it may not run at all.
    let checked = database.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
    document
        .notes
        .extend(checked.ok().filter(|it| it != "ok").map(|it| format!("it is damaged: {it}")));
    Ok(document)
}

impl Format for Sqlite {
    fn describe(&self) -> Description {
        let leaves_out = "the content of indexes and blobs, and free pages";
        Description { name: "sqlite", leaves_out, merges_by: None, is_generic: false }
    }

    fn matches(&self, sample: Sample<'_>) -> bool {
        sample.head.starts_with(MAGIC) || sample.is_named(&["sqlite", "sqlite3", "db3"])
    }

    fn read(&self, bytes: &[u8]) -> Outcome<Document> {
        if !bytes.starts_with(MAGIC) && bytes.len().is_multiple_of(512) {
            return Err(Problem::new(
                Status::Encrypted,
                "it is encrypted, or is not a SQLite database",
            ));
        }
        if !bytes.starts_with(MAGIC) || bytes.len() < 512 {
            return Err(Problem::damaged("it does not begin as a SQLite database does"));
        }
        read_database(bytes).map_err(Problem::damaged)
    }
}
