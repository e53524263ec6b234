package jsonb

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/rows/scalar"
)

// The operations of an edit, as they are logged.
const (
	opReplace = iota
	opInsert
	opRemove
)

var opNames = [...]string{opReplace: "replace", opInsert: "insert", opRemove: "remove"}

var (
	errCutEdit = errors.New("the edit is cut short")
	errBadPath = errors.New("the path is not well formed")
)

// edit is one step of a partial update.
type edit struct {
	op   byte
	path []byte
	// value is a document. It is nil for a removal.
	value []byte
}

// eachEdit visits the edits of a partial update in order.
func eachEdit(edits []byte, visit func(edit) error) error {
	for n := 1; len(edits) > 0; n++ {
		e, rest, err := cutEdit(edits)
		if err == nil {
			err = visit(e)
		}
		if err != nil {
			return fmt.Errorf("edit %d of a partial JSON update: %w", n, err)
		}
		edits = rest
	}
	return nil
}

func cutEdit(edits []byte) (e edit, rest []byte, err error) {
	if e.op = edits[0]; e.op > opRemove {
		return e, nil, fmt.Errorf("unknown operation %d", e.op)
	}
	var ok bool
	if e.path, rest, ok = scalar.CutCounted(edits[1:]); ok && e.op != opRemove {
		e.value, rest, _ = scalar.CutCounted(rest)
		ok = len(e.value) > 0
	}
	if !ok {
		return e, nil, errCutEdit
	}
	return e, rest, nil
}

// AppendEdits appends the edits of a partial update as a JSON array, in the
// form that docs/values.md gives.
func AppendEdits(dst, edits []byte) ([]byte, error) {
	p, separator := printer{out: append(dst, '[')}, ""
	err := eachEdit(edits, func(e edit) (err error) {
		p.out = fmt.Appendf(p.out, `%s{"op": %q, "path": `, separator, opNames[e.op])
		p.quote(e.path)
		if e.value != nil {
			var exact bool
			if p.out, exact, err = Append(append(p.out, `, "value": `...), e.value); err == nil && !exact {
				p.out = append(hex.AppendEncode(append(p.out, `, "stored": "`...), e.value), '"')
			}
		}
		p.out, separator = append(p.out, '}'), ", "
		return err
	})
	return append(p.out, ']'), err
}

// leg is one step of a path: an object's member or an array's cell.
type leg struct {
	isMember bool
	member   []byte
	index    int
	fromLast bool
}

// parsePath reads a path as the server prints it, which has no wildcards.
func parsePath(path []byte) (legs []leg, err error) {
	path, ok := bytes.CutPrefix(path, []byte("$"))
	for ok && len(path) > 0 && len(legs) < maxDepth {
		var l leg
		switch path[0] {
		case '.':
			l, path, ok = cutMember(path[1:])
		case '[':
			l, path, ok = cutCell(path[1:])
		default:
			ok = false
		}
		legs = append(legs, l)
	}
	if !ok || len(path) > 0 || len(legs) == 0 {
		return nil, errBadPath
	}
	return legs, nil
}

func cutMember(path []byte) (l leg, rest []byte, ok bool) {
	if len(path) > 0 && path[0] == '"' {
		var name string
		quoted := json.NewDecoder(bytes.NewReader(path))
		err := quoted.Decode(&name)
		return leg{isMember: true, member: []byte(name)}, path[quoted.InputOffset():], err == nil
	}
	end := bytes.IndexAny(path, ".[")
	if end < 0 {
		end = len(path)
	}
	return leg{isMember: true, member: path[:end]}, path[end:], end > 0
}

func cutCell(path []byte) (l leg, rest []byte, ok bool) {
	cell, rest, ok := bytes.Cut(path, []byte("]"))
	if string(cell) == "last" {
		return leg{fromLast: true}, rest, ok
	}
	cell, l.fromLast = bytes.CutPrefix(cell, []byte("last-"))
	index, err := strconv.ParseUint(string(cell), 10, 32)
	l.index = int(index)
	return l, rest, ok && err == nil
}
