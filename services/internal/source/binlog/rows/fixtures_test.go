package rows

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// fixture is a table map and a row image as MySQL 8.4 logged them. Each file in
// testdata has the SQL that made it, and then those two lines in hexadecimal.
type fixture struct {
	tableMap, image []byte
	plan            *Plan
}

func loadFixture(tb testing.TB, name string) fixture {
	tb.Helper()
	file, err := os.ReadFile(filepath.Join("testdata", name+".txt"))
	if err != nil {
		tb.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(string(file)), "\n")
	f := fixture{tableMap: unhex(tb, lines[len(lines)-2]), image: unhex(tb, lines[len(lines)-1])}
	if f.plan, err = Compile(f.tableMap, false, nil); err != nil {
		tb.Fatal(err)
	}
	return f
}

func unhex(tb testing.TB, text string) []byte {
	tb.Helper()
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

// whole returns the reader of images that have every column.
func whole(tb testing.TB, plan *Plan, op change.Op) *Reader {
	tb.Helper()
	r, err := plan.Reader(op, nil, nil, false)
	if err != nil {
		tb.Fatal(err)
	}
	return r
}
