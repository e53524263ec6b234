package details

import (
	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/internal/jsontext"
)

// ReadRow reads an object of cells, which may lack columns.
func ReadRow(in *jsontext.Reader, t *change.Table, row *change.Row) {
	in.Expect("{")
	more := true
	for i := range t.Columns {
		if more && in.Accept(t.Member(i)) {
			ReadCell(in, row)
			more = in.Accept(",")
		} else {
			row.AddAbsent()
		}
	}
	in.Expect("}")
}
