package decoding_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/tidemark-cdc/tidemark/services/e2e/oracle"
)

var (
	ddlSeed  = flag.Uint64("ddl-seed", 1, "the first seed of random DDL")
	ddlSeeds = flag.Uint64("ddl-seeds", 2, "how many seeds of random DDL to run")
)

func TestCatalogFollowsRandomDDL(t *testing.T) {
	const steps = 50
	var checked, reverted, unknown int
	for seed := *ddlSeed; seed < *ddlSeed+*ddlSeeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f := newFollower(t)
			f.run([]string{
				"SET sql_mode = ''", "SET sql_mode = DEFAULT", "SET sql_mode = 'REAL_AS_FLOAT,NO_BACKSLASH_ESCAPES', explicit_defaults_for_timestamp = OFF",
			}[seed%3])
			generator := oracle.NewRandomDDL(seed, f.dialect.MariaDB)
			for range steps {
				_, err := generator.Run(t.Context(), f.session)
				check(t, err)
				f.catchUp()
			}
			for _, reason := range f.unknown {
				t.Log(reason)
			}
			checked, reverted, unknown = checked+f.checked, reverted+f.reverted, unknown+len(f.unknown)
		})
	}
	t.Logf("%d definitions were followed, %d reverted and %d unknown", checked, reverted, unknown)
	if unknown*20 > checked || reverted < checked {
		t.Error("too few were known")
	}
}
