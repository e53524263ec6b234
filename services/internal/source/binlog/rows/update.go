package rows

import (
	"errors"
	"fmt"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog/jsonb"
)

var errCutOptions = errors.New("the row image ends inside its options")

// editedColumns has a bit for each JSON column, which is set if an after image
// holds edits in place of its document. It is nil if none does.
type editedColumns []byte

func (e editedColumns) has(f *field) bool {
	return e != nil && f.encoding == asJSON && isSet(e, f.document)
}

// afterHeader reads what precedes the after image of a partial update.
func (r *Reader) afterHeader(data []byte) (edited editedColumns, size int, err error) {
	if !r.partialJSON {
		return nil, 0, nil
	}
	return cutOptions(data, r.plan.documents)
}

func cutOptions(data []byte, documents int) (edited editedColumns, size int, err error) {
	const none, partialJSON = 0, 1
	switch size = 1 + bitmapBytes(documents); {
	case len(data) > 0 && data[0] == none:
		return nil, 1, nil
	case len(data) > 0 && data[0] != partialJSON:
		return nil, 0, fmt.Errorf("the row has the value options %d, which are unknown to this release", data[0])
	case len(data) < size:
		return nil, 0, errCutOptions
	default:
		return data[1:size], size, nil
	}
}

// update is what an after image can draw on. For any other image it is nil.
type update struct {
	// These are the before image, stored and decoded.
	layout *layout
	image  []byte
	row    *change.Row
	edited editedColumns
}

func (u *update) edits(f *field) bool { return u != nil && u.edited.has(f) }

// text returns a column's text before the update.
func (u *update) text(column int) []byte {
	if u == nil {
		return nil
	}
	return u.row.Value(column)
}

// addUnchanged adds the cell of a column that the image leaves out.
func (u *update) addUnchanged(row *change.Row, column int) {
	if u == nil {
		row.AddAbsent()
		return
	}
	row.AddFrom(u.row, column)
	for _, e := range u.row.Exact() {
		if e.Column == column {
			row.AddExact(column, e.Stored)
		}
	}
}

// addEdited adds the cell of a JSON column that the image holds as edits.
func (u *update) addEdited(row *change.Row, f *field, edits []byte) error {
	if len(edits) == 0 {
		u.addUnchanged(row, f.column)
		return nil
	}
	if u.row.State(f.column) == change.Absent {
		text, err := jsonb.AppendEdits(nil, edits)
		row.AddAbsent()
		row.AddExact(f.column, string(text))
		return err
	}
	var document []byte
	for old, stored := range u.layout.values(u.image) {
		if old.column == f.column {
			document = stored
			break
		}
	}
	document, err := jsonb.Apply(document, edits)
	if err != nil {
		return err
	}
	f.makeRoom(row, document)
	return f.addPlain(row, document)
}
