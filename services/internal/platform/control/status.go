package control

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	tidemarkv1 "github.com/tidemark-cdc/tidemark/proto/tidemark/v1"
)

// The states of a source, as the API spells them.
const (
	New     = "new"
	Active  = "active"
	Paused  = "paused"
	Retired = "retired"
)

// Beginning is the instant of retirement that says that a source never had a change.
const Beginning = 1

// State returns what operators want the source to be: Active, Paused or Retired.
func (r Requests) State() string {
	switch {
	case r.Retirement.GetLastEntry().GetCheckpoint().GetRetired() != 0:
		return Retired
	case r.Pause.GetPaused():
		return Paused
	default:
		return Active
	}
}

// LeavesGap reports whether a source was retired at an instant that capture had not proved.
func LeavesGap(cp *tidemarkv1.Checkpoint) bool {
	return cp.GetRetired() > max(cp.GetWatermark(), Beginning)
}

// Describe returns the status of a source with these requests and, unless it has
// never reported, this last checkpoint.
func (r Requests) Describe(source string, cp *tidemarkv1.Checkpoint) *tidemarkv1.SourceStatus {
	if r.State() == Retired {
		cp = r.Retirement.GetLastEntry().GetCheckpoint()
	}
	status := &tidemarkv1.SourceStatus{Source: source, State: r.State(), Watermark: timestamp(cp.GetWatermark())}
	switch {
	case cp.GetRetired() != 0:
		status.State, status.Since, status.Reason = Retired, timestamp(cp.GetRetired()), r.Retirement.GetReason()
		return status
	case r.State() == Paused:
		status.Since, status.Reason = timestamp(r.Pause.GetRequested()), r.Pause.GetReason()
	case cp == nil:
		status.State = New
	}
	if retention := cp.GetLogRetentionSeconds(); retention > 0 {
		status.LogsExpire, status.LogRetentionSeconds = timestamp(lastWrite(cp)+retention*perSecond), float64(retention)
	}
	return status
}

const perSecond = int64(time.Second / time.Microsecond)

// lastWrite returns a time at which the checkpoint's file was still open, or had
// yet to be opened. The server purges it no sooner than its retention after that.
func lastWrite(cp *tidemarkv1.Checkpoint) int64 {
	return max(cp.GetTime(), cp.GetWatermark(), int64(cp.GetLog().GetFileCreated())*perSecond)
}

func timestamp(micros int64) *timestamppb.Timestamp {
	if micros == 0 {
		return nil
	}
	return timestamppb.New(time.UnixMicro(micros))
}
