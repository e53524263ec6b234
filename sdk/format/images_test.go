package format_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/format"
	"github.com/tidemark-cdc/tidemark/sdk/internal/formattest"
)

func TestImagesAreReadAsRenderedAndNotWhenCutShort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, want := range formattest.DrawChanges(t, 1) {
			var images change.Images
			images.Render(want)
			got := *want
			got.Before, got.After = change.Row{}, change.Row{}
			if err := format.ReadImages(&got, &images); err != nil || formattest.Describe(&got) != formattest.Describe(want) {
				t.Fatalf("%v\n got %s\nwant %s", err, formattest.Describe(&got), formattest.Describe(want))
			}
			image := rapid.SampledFrom([]*[]byte{&images.Before, &images.After, &images.Exact}).Draw(t, "image")
			if len(*image) == 0 {
				continue
			}
			if *image = (*image)[:rapid.IntRange(1, len(*image)-1).Draw(t, "length")]; format.ReadImages(&got, &images) == nil {
				t.Fatalf("%s is taken for whole", *image)
			}
		}
	})
}

func FuzzReadImages(f *testing.F) {
	sample := formattest.Sample(f)
	var images change.Images
	images.Render(sample)
	f.Add(images.Before, images.After, images.Exact)
	f.Add([]byte("{}"), images.After, []byte(`{"before":{},"after":{`+sample.Table.Member(1)+`"00"}}`))
	f.Fuzz(func(t *testing.T, before, after, exact []byte) {
		c := &change.Change{Op: change.Update, Table: sample.Table}
		if format.ReadImages(c, &change.Images{Before: before, After: after, Exact: exact}) != nil {
			return
		}
		var images change.Images
		images.Render(c)
		again := &change.Change{Op: c.Op, Table: c.Table}
		if err := format.ReadImages(again, &images); err != nil || c.Before.Len() != len(c.Table.Columns) || formattest.Describe(again) != formattest.Describe(c) {
			t.Fatalf("%s is read again as %s, %v", formattest.Describe(c), formattest.Describe(again), err)
		}
	})
}
