package capture

import (
	"errors"
	"fmt"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
)

// withWayOn adds the remedies to an error that the stream cannot get past.
func withWayOn(err error, last *tidemarkv1.Checkpoint) error {
	stop, ok := errors.AsType[ingest.UnreadableError](err)
	switch {
	case !ok:
		return err
	case last == nil:
		return fmt.Errorf("%w. Nothing was published. To begin at the end of the log, start with --start latest", err)
	case stop.Gap == "":
		return fmt.Errorf("%w. If that cannot be mended, start with --abandon-epoch %d: capture then records a gap and carries on from the end of the log", err, last.GetEpoch())
	case stop.Obstacle == ingest.LostLog:
		return fmt.Errorf("%w. To lose nothing, start with --archive FOLDER, a folder with sound copies of the server's files from %s on. "+
			"Or start with --accept-gap %s to record a gap and carry on with the next file that can be read", err, last.GetLog().GetFile(), stop.Gap)
	case stop.Obstacle == ingest.OtherServer:
		return fmt.Errorf("%w. If that cannot be done, start with --accept-gap %s to record a gap and carry on with what this server has", err, stop.Gap)
	}
	if last.GetUnfinished() != nil {
		err = fmt.Errorf("%w. Part of this transaction is published, so other patterns apply only after it", err)
	}
	return fmt.Errorf("%w. If that cannot be mended, start with --accept-gap %s to record a gap in place of this transaction, or with --abandon-epoch %d in place of the rest of the log",
		err, stop.Gap, last.GetEpoch())
}
