package strict

import "bytes"

// respelling replaces some escapes in JSON by others. Canal's spelling differs from
// that of jsontext in two.
type respelling [2]struct{ from, to string }

var (
	toCanal   = respelling{{`\u0008`, `\b`}, {`\u000c`, `\f`}}
	fromCanal = respelling{{`\b`, `\u0008`}, {`\f`, `\u000c`}}
)

// apply returns text itself if nothing in it is to be replaced, and otherwise a copy in room.
func (r *respelling) apply(text []byte, room *[]byte) []byte {
	out, copied := (*room)[:0], 0
	for at := 0; at < len(text); at += len(`\\`) {
		next := bytes.IndexByte(text[at:], '\\')
		if next < 0 {
			break
		}
		at += next
		for _, escape := range r {
			if end := at + len(escape.from); end <= len(text) && string(text[at:end]) == escape.from {
				out, copied = append(append(out, text[copied:at]...), escape.to...), end
			}
		}
	}
	if copied == 0 {
		return text
	}
	out = append(out, text[copied:]...)
	*room = out
	return out
}
