package verify

import (
	"fmt"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
)

// protect prepares to treat MySQL's rows as the mirror's definition says that
// capture did, so it needs no rules. It returns why the shard cannot be compared, if so.
func (c *comparison) protect(key *protect.Key) (obstacle string) {
	mirrored := c.shard.Definition
	protections := mirrored.Protections()
	compared := change.Definition{Name: mirrored.Name, Shard: mirrored.Shard}
	var places []int
	for i, column := range mirrored.Columns {
		lacksKey := column.Protection == change.Hashed && column.HashKey != key.ID()
		if lacksKey && slices.Contains(mirrored.Key, i) {
			return fmt.Sprintf("its key column %s is hashed, so rows can be matched only with capture's hash-key, which has the id %s: set TIDEMARK_HASH_KEY, or give capture's --config", column.Name, column.HashKey)
		}
		if lacksKey || column.Protection == change.Masked {
			c.found.Uncompared = append(c.found.Uncompared, Uncompared{column.Name, column.Protection})
		}
		if places = append(places, len(compared.Columns)); lacksKey {
			protections[column.Name] = change.Dropped
		} else {
			compared.Columns = append(compared.Columns, column)
		}
	}
	for _, column := range mirrored.Key {
		compared.Key = append(compared.Key, places[column])
	}
	for _, name := range mirrored.Dropped {
		c.found.Uncompared = append(c.found.Uncompared, Uncompared{name, change.Dropped})
	}
	var err error
	if c.guard, err = protect.NewGuard(c.described.Table, func(column string) change.Protection { return protections[column] }, key); err != nil {
		return "with its protected columns it cannot be compared: " + err.Error()
	}
	c.shard.Definition = &compared
	return ""
}

// discreet keeps protected values out of an error of MySQL's.
func (c *comparison) discreet(err error) error {
	if c.guard.Protects() {
		return mysql.WithoutValues(err)
	}
	return err
}
