//! Describes the serialized layout of a type, for tests that pin a format.
//!
//! It deserializes the type many times from a source that makes values up, picks enum variants at
//! random, and records what the type asks for. The `serde-reflection` crate cannot serve, because it
//! takes two types of one name for one type, and must be given each nested enum.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor, value::Error};

const ROUNDS: usize = 20_000;

/// Returns one sorted line for each struct and each enum variant that `T` can contain.
fn describe<T: DeserializeOwned>() -> String {
    let mut tracer = Tracer {
        random: fastrand::Rng::with_seed(1),
        lines: BTreeSet::new(),
        unseen_variants: BTreeMap::new(),
        written: Vec::new(),
    };
    for _ in 0..ROUNDS {
        tracer.written.clear();
        // A type that validates its input may refuse a made-up value. Another round gets past it.
        let _ = T::deserialize(&mut tracer);
    }
    tracer.unseen_variants.retain(|_, variants| !variants.is_empty());
    assert!(tracer.unseen_variants.is_empty(), "never reached: {:?}", tracer.unseen_variants);
    tracer.lines.into_iter().map(|line| line + "\n").collect()
}

/// Returns whether a file of the repository describes `T`. If `SANDFS_UPDATE_SCHEMA` is set, it
/// first writes that file.
pub(crate) fn is_described_by<T: DeserializeOwned>(file: &str) -> bool {
    let path = format!("{}/{file}", env!("CARGO_MANIFEST_DIR"));
    let present = describe::<T>();
    if std::env::var_os("SANDFS_UPDATE_SCHEMA").is_some() {
        std::fs::write(&path, &present).unwrap();
    }
    let recorded = std::fs::read_to_string(path).unwrap();
    for line in present.lines().filter(|line| !recorded.lines().any(|old| old == *line)) {
        eprintln!("new: {line}");
    }
    recorded.lines().eq(present.lines())
}

/// Fails if the layout of a type that is written to the disk differs from that in `file`.
pub(crate) fn assert_layout_on_disk<T: DeserializeOwned>(file: &str) {
    assert!(
        is_described_by::<T>(file),
        "{file} describes what users have on their disks, so another layout needs a migration; if \
         only names have changed, run: SANDFS_UPDATE_SCHEMA=1 scripts/test native layout"
    );
}

struct Tracer {
    random: fastrand::Rng,
    lines: BTreeSet<String>,
    /// For each enum, by its full Rust name, the variants that no round has completed yet.
    unseen_variants: BTreeMap<&'static str, BTreeSet<&'static str>>,
    /// The description of each value whose container is not complete yet.
    written: Vec<String>,
}

impl Tracer {
    /// Runs `visit`, and returns its value with the descriptions of the values that it read.
    fn nested<T>(
        &mut self,
        visit: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<(T, String), Error> {
        let start = self.written.len();
        let value = visit(self)?;
        Ok((value, self.written.split_off(start).join(", ")))
    }

    /// Describes a container that has no name, such as a tuple, by its content between two marks.
    fn unnamed<T>(
        &mut self,
        [open, close]: [&str; 2],
        visit: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (value, inner) = self.nested(visit)?;
        self.written.push(format!("{open}{inner}{close}"));
        Ok(value)
    }

    /// Records the line `head(content)`, and describes the container itself as `name`.
    fn named<T>(
        &mut self,
        name: &str,
        head: &str,
        visit: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (value, inner) = self.nested(visit)?;
        self.lines.insert(format!("{head}({inner})"));
        self.written.push(name.into());
        Ok(value)
    }

    fn items(&mut self, len: usize) -> Items<'_> {
        Items { tracer: self, len, names: &[] }
    }

    fn fields(&mut self, names: &'static [&'static str]) -> Items<'_> {
        Items { tracer: self, len: names.len(), names }
    }

    /// Returns a file name or an absolute path, since some types accept only one of them.
    fn text(&mut self) -> &'static str {
        if self.random.bool() { "a" } else { "/a" }
    }
}

macro_rules! scalars {
    ($($method:ident $visit:ident $name:literal $(|$tracer:ident| $value:expr)?;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.written.push($name.into());
            visitor.$visit($({ let $tracer = self; $value })?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Tracer {
    type Error = Error;

    scalars! {
        deserialize_unit visit_unit "()";
        deserialize_bool visit_bool "bool" |_tracer| true;
        deserialize_u8 visit_u8 "u8" |_tracer| b'a';
        deserialize_u16 visit_u16 "u16" |_tracer| 1;
        deserialize_u32 visit_u32 "u32" |_tracer| 1;
        deserialize_u64 visit_u64 "u64" |_tracer| 1;
        deserialize_u128 visit_u128 "u128" |_tracer| 1;
        deserialize_i32 visit_i32 "i32" |_tracer| 1;
        deserialize_i64 visit_i64 "i64" |_tracer| 1;
        deserialize_str visit_borrowed_str "string" |tracer| tracer.text();
        deserialize_string visit_borrowed_str "string" |tracer| tracer.text();
        deserialize_bytes visit_borrowed_bytes "bytes" |tracer| tracer.text().as_bytes();
        deserialize_byte_buf visit_borrowed_bytes "bytes" |tracer| tracer.text().as_bytes();
    }

    serde::forward_to_deserialize_any! { i8 i16 f32 f64 char unit_struct identifier ignored_any }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        panic!("the tracer cannot describe {}", std::any::type_name::<V::Value>())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.unnamed(["Option<", ">"], |tracer| visitor.visit_some(tracer))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.unnamed(["[", "]"], |tracer| visitor.visit_seq(tracer.items(1)))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.unnamed(["{", "}"], |tracer| visitor.visit_map(tracer.items(1)))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.unnamed(["(", ")"], |tracer| visitor.visit_seq(tracer.items(len)))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.named(name, name, |tracer| visitor.visit_newtype_struct(tracer))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.named(name, name, |tracer| visitor.visit_seq(tracer.items(len)))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.named(name, name, |tracer| visitor.visit_seq(tracer.fields(fields)))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let full_name = std::any::type_name::<V::Value>();
        let mut variants = variants;
        if name == "OsString" {
            // Its second variant is for Windows, and cannot be read elsewhere.
            variants = &variants[..1];
        }
        self.unseen_variants.entry(full_name).or_insert_with(|| variants.iter().copied().collect());
        let index = self.random.usize(..variants.len());
        let head = format!("{name} {index:3} {}", variants[index]);
        let value = self.named(name, &head, |tracer| visitor.visit_enum(Variant(tracer, index)))?;
        self.unseen_variants.entry(full_name).or_default().remove(variants[index]);
        Ok(value)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The remaining items of a sequence, a map or a struct. Only a struct's have names.
struct Items<'a> {
    tracer: &'a mut Tracer,
    len: usize,
    names: &'static [&'static str],
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if self.len == 0 {
            return Ok(None);
        }
        self.len -= 1;
        let label = self.names.split_off_first().map(|name| format!("{name}: "));
        let marks = [label.as_deref().unwrap_or_default(), ""];
        self.tracer.unnamed(marks, |tracer| seed.deserialize(tracer)).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.tracer)
    }
}

/// An enum's variant, by its index.
struct Variant<'a>(&'a mut Tracer, usize);

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize((self.1 as u32).into_deserializer())?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.0)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self.0.items(len))
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_seq(self.0.fields(fields))
    }
}
