package oracle

import (
	"fmt"
	"strconv"
	"strings"
)

// editKeys are few, so that paths often hit. Their lengths and spellings cover
// the order of members and the quoting of paths.
var editKeys = []string{"a", "b", "ab", "", "é", "a b", `q"\`, "$x", "1", "last", "\n", "a.b[0]", "😀"}

// RandomEdits returns a JSON document for a column j, and expressions that each
// edit j several times over. Most paths are to something that was once there.
func RandomEdits(seed int64, count int) (document string, edits []string) {
	d := newDice(seed)
	var paths []string
	// Edits are logged only where they are shorter than the document.
	document = fmt.Sprintf("JSON_OBJECT('pad', REPEAT('z', %d), 'a', %s, 'b', %s)",
		pick(d, 3000, 3000, 3000, 66000), d.editable("$.a", 3, &paths), d.editable("$.b", 3, &paths))
	for range count {
		edit := "j"
		for range d.between(1, 4) {
			function := pick(d, "JSON_SET", "JSON_SET", "JSON_SET", "JSON_REPLACE", "JSON_REMOVE")
			edit = function + "(" + edit + ", " + list(d.between(1, 3), func(int) string {
				path := pick(d, paths...) + pick(d, "", "", d.leg(), d.leg())
				if function == "JSON_REMOVE" {
					return literal(path + pick(d, "", d.leg(), d.leg()))
				}
				return literal(path) + ", " + d.editable(path, 2, &paths)
			}) + ")"
		}
		edits = append(edits, edit)
	}
	return document, edits
}

func literal(text string) string { return fmt.Sprintf("_utf8mb4 x'%x'", text) }

func member(key string) string { return "." + strconv.Quote(key) }

func (d dice) leg() string {
	return pick(d, member(pick(d, editKeys...)), member(pick(d, editKeys...)), fmt.Sprintf("[%d]", d.IntN(5)), "[last]", fmt.Sprintf("[last-%d]", d.IntN(5)))
}

// editable returns a value to be put at a path, and notes the paths within it.
func (d dice) editable(path string, depth int, paths *[]string) string {
	if strings.Count(path, ".")+strings.Count(path, "[") < 6 {
		*paths = append(*paths, path)
	}
	switch {
	case depth == 0 || depth < 3 && d.oneIn(2):
		return d.jsonScalar()
	case d.oneIn(2):
		return "JSON_ARRAY(" + list(d.between(0, 4), func(i int) string { return d.editable(fmt.Sprintf("%s[%d]", path, i), depth-1, paths) }) + ")"
	default:
		return "JSON_OBJECT(" + list(d.between(0, 4), func(int) string {
			key := pick(d, editKeys...)
			return literal(key) + ", " + d.editable(path+member(key), depth-1, paths)
		}) + ")"
	}
}
