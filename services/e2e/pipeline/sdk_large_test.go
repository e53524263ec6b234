package pipeline_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestTransactionsJoinLargeRowsInRenamedTopics(t *testing.T) {
	t.Parallel()
	needsRealKafka(t)
	for _, format := range []string{"canal-json-strict", "avro"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			p := newPipe(t, sharedMySQL)
			run := func(script string) { p.exec(strings.ReplaceAll(script, "@", p.name)) }
			run(`CREATE TABLE t (id INT PRIMARY KEY, v MEDIUMBLOB); CREATE DATABASE @_b; CREATE TABLE @_b.t LIKE t;
				CREATE DATABASE copy_@; CREATE TABLE copy_@.t LIKE t`)
			// Each database has the other's topics.
			made, err := p.admin().CreateTopics(t.Context(), 2, 1, map[string]*string{"max.message.bytes": new("20000")}, p.namespace.Data(p.name+"_b"))
			must(t, err)
			must(t, made.Error())
			p.capture("--start", "latest", "--format", format, "--topic-name", p.name+"="+p.name+"_b", "--topic-name", p.name+"_b="+p.name)
			run(`BEGIN; INSERT INTO @_b.t VALUES (1, ''); INSERT INTO t VALUES (1, 'small'), (2, REPEAT(RANDOM_BYTES(1000), 90)), (3, ''); COMMIT;
				BEGIN; UPDATE t SET id = 4 WHERE id = 2; DELETE FROM @_b.t; UPDATE t SET id = 2 WHERE id = 1; UPDATE t SET v = REPEAT('x', 50000) WHERE id = 3; COMMIT`)
			end := fmt.Sprint(last(p.awaitCapture()).GetGsn())
			pieces, err := p.admin().ListEndOffsets(t.Context(), p.namespace.Overflow(p.name+"_b"))
			if err != nil || pieces.Error() != nil {
				t.Fatalf("no row overflowed: %v, %v", err, pieces.Error())
			}
			copying := p.launchCopy(p.name, "-tables", p.name+".t")
			eventually(t, func() error {
				if copying.Exited() {
					t.Fatal("the copy has ended")
				}
				if at, err := p.selectText("SELECT gsn FROM copy_@.tidemark_positions"); at != end {
					return fmt.Errorf("the copy is at %s of %s: %w", at, end, err)
				}
				return nil
			})
			must(t, p.sameAsCopy("@.t"))
			must(t, copying.Stop())
		})
	}
}
