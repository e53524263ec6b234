package pipeline_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

func TestMatrixCheckListsCascadesAndTablesThatSnapshotsHoldUp(t *testing.T) {
	t.Parallel()
	p := newPipe(t, sharedMySQL)
	p.exec(`CREATE TABLE users (id INT PRIMARY KEY);
		CREATE TABLE carts (id INT PRIMARY KEY, user INT, FOREIGN KEY (user) REFERENCES users (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE items (id INT PRIMARY KEY, cart INT, FOREIGN KEY (cart) REFERENCES carts (id) ON DELETE SET NULL);
		CREATE TABLE strict (id INT NOT NULL UNIQUE, user INT, FOREIGN KEY (user) REFERENCES users (id));
		CREATE TABLE left_out (user INT, FOREIGN KEY (user) REFERENCES users (id) ON DELETE CASCADE);
		CREATE TABLE heap (n INT UNIQUE); CREATE TABLE old (id INT PRIMARY KEY) ENGINE MyISAM`)
	args := append([]string{"check"}, p.captureArgs("--exclude", p.name+".carts", "--exclude", p.name+".left_out")...)

	out, code := runCommand(t, nil, args...)
	for _, line := range []string{
		`heals the tables by reading them again`, `@\.users \(id\) +@\.carts \(user\) +@\.items +-`, `@\.carts \(id\) +@\.items \(cart\) +@\.items +-`,
		`warning  a table with no key .*: @\.heap\n`, `warning  MyISAM .* blocks its writers: @\.old\n`,
	} {
		if code != 0 || !regexp.MustCompile(strings.ReplaceAll(line, "@", p.name)).MatchString(out) {
			t.Errorf("check exits with %d, and no line matches %q in:\n%s", code, line, out)
		}
	}

	out, _ = runCommand(t, nil, append(args, "--json")...)
	var report struct {
		Parts []struct {
			Keys []ingest.CascadingKey `json:"cascading_keys"`
		}
	}
	must(t, json.Unmarshal([]byte(out), &report))
	const want = "[{@.users [id] @.carts [user] [@.items] []} {@.carts [id] @.items [cart] [@.items] []}]"
	if got := strings.ReplaceAll(fmt.Sprint(report.Parts[0].Keys), p.name, "@"); got != want {
		t.Errorf("the keys are %s, want %s", got, want)
	}
}
