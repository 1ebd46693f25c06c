# Definitions that replace bashkit's where those differ from jq's.

# bashkit deletes one path after another, so indexes shift, and it moves an object's last key into the gap.
def _without($keys):
  if $keys == [] then .
  elif type == "object" then
    ($keys | map({(.): true}) | add) as $gone | with_entries(select($gone[.key] | not))
  elif type == "array" then
    . as $items
    | [range(length)] as $indexes
    | ([$indexes[$keys[]]] | flatten | map({(tostring): true}) | add // {}) as $gone
    | [$indexes[] | select($gone[tostring] | not) | $items[.]]
  else error("Cannot delete fields from \(type)")
  end;

def delpaths($paths):
  if any($paths[]; . == []) or . == null then null
  else
    reduce ($paths | map(select(length > 1)) | group_by(.[0]) | .[]) as $below (.;
      $below[0][0] as $key
      | if .[$key] == null then . else .[$key] |= delpaths($below | map(.[1:])) end)
    | _without($paths | map(select(length == 1) | .[0]))
  end;

def del(f): delpaths([path(f)]);

# bashkit reads "1a" as 1.
def _tonumber: tonumber;
def tonumber:
  if type == "string" and (test("^\\s*(-?(\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d+)?|nan)\\s*$") | not)
  then error("Cannot parse \(tojson) as a number")
  else _tonumber
  end;
