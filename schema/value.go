package schema

// Value is what one key holds. The zero Value stands for "no such row", and for a list, set or zset with no members.
type Value struct {
	JSON  []byte   // what the json format stores
	Items [][]byte // what the hash format stores: a name and a text for each column that is not NULL; or members, in a zset each with its score

	// Err says why a load could make no value for this key, though it could for others. Nothing is stored then.
	Err error
}

// Exists reports whether there is a row behind the value.
func (v Value) Exists() bool { return v.JSON != nil || v.Items != nil }

// Size is the number of bytes that the value holds.
func (v Value) Size() int {
	size := len(v.JSON)
	for _, item := range v.Items {
		size += len(item)
	}
	return size
}

// Object returns the given fields as the json format stores them.
func (r Row) Object(arena *Arena, fields []int) []byte {
	if len(fields) == len(r.ends) {
		return r.JSON
	}
	return arena.Keep(r.AppendObject(arena.Room(), fields))
}

// Pairs returns the given fields as the hash format stores them.
func (r Row) Pairs(arena *Arena, fields []int) [][]byte {
	pairs := make([][]byte, 0, 2*len(fields))
	for _, i := range fields {
		value, kind := r.Value(i), r.Shape.Fields[i].Type
		if value[0] == 'n' && kind != JSONNull {
			continue
		}
		text, escaped := unquote(value, kind)
		if escaped {
			text = arena.Keep(appendUnescaped(arena.Room(), text))
		}
		pairs = append(pairs, r.Shape.names[i], text)
	}
	return pairs
}
