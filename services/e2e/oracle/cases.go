package oracle

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidemark-cdc/tidemark/services/e2e/testbed"
)

// Case is a script and the rows that MySQL held after it.
type Case struct {
	Name string
	// SQL is run on one utf8mb4 connection in an empty database. It may change
	// the session's settings, so the connection should not be used again.
	SQL  string
	Want map[string][]Row
}

// LoadCases reads one folder of testdata/cases, such as "values", in name order.
func LoadCases(kind string) ([]Case, error) {
	root, err := testbed.RepositoryRoot()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(root, "services", "e2e", "testdata", "cases", kind)
	folder := os.DirFS(dir)
	scripts, err := fs.Glob(folder, "*.sql")
	if err != nil || len(scripts) == 0 {
		return nil, fmt.Errorf("there are no cases in %s", dir)
	}
	cases := make([]Case, len(scripts))
	for i, script := range scripts {
		if cases[i], err = loadCase(folder, strings.TrimSuffix(script, ".sql")); err != nil {
			return nil, fmt.Errorf("read the case %s/%s: %w", kind, script, err)
		}
	}
	return cases, nil
}

func loadCase(folder fs.FS, name string) (Case, error) {
	script, err := fs.ReadFile(folder, name+".sql")
	if err != nil {
		return Case{}, err
	}
	want, err := fs.ReadFile(folder, name+".json")
	if err != nil {
		return Case{}, err
	}
	c := Case{Name: name, SQL: string(script)}
	err = json.Unmarshal(want, &c.Want)
	return c, err
}
