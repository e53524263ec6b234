package mysql

import (
	"testing"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

func TestReplicationFilters(t *testing.T) {
	for _, c := range []struct {
		channel Row
		dropped bool
	}{
		{Row{}, false},
		{Row{"Replicate_Do_DB": "other,shop"}, false},
		{Row{"Replicate_Do_DB": "shop2"}, true},
		{Row{"Replicate_Ignore_DB": "shop"}, true},
		{Row{"Replicate_Do_Table": "shop.other"}, true},
		{Row{"Replicate_Ignore_Table": "shop.order_1"}, true},
		{Row{"Replicate_Wild_Ignore_Table": `mysql.%,sh_p.order\_%`}, true},
		{Row{"Replicate_Wild_Ignore_Table": `mysql.%,shop.orde\_%`}, false},
		{Row{"Replicate_Wild_Do_Table": "shop.%", "Replicate_Wild_Ignore_Table": "%.%"}, false},
	} {
		if got := replicationFilter(c.channel)(change.Name{Database: "shop", Table: "order_1"}); got != c.dropped {
			t.Errorf("%v drops the table: %v", c.channel, got)
		}
	}
}
