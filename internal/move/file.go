package move

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cachesync/cachesync/cdc"
	"github.com/cachesync/cachesync/checkpoint"
	"github.com/cachesync/cachesync/internal/status"
)

const maxFile = 1 << 20

// Export returns the file that Import reads.
func Export(at *status.Point) []byte { return append(checkpoint.Encode(at), '\n') }

// Import reads an exported checkpoint. Its position holds only on its own server; its GTIDs hold on any.
func Import(file io.Reader) (Target, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFile))
	if err != nil {
		return nil, err
	}
	var at status.Point
	if err := checkpoint.Decode(data, &at); errors.Is(err, checkpoint.ErrNewerFormat) {
		return nil, err
	} else if err != nil || at.Server == "" || at.Position.File == "" && at.GTID == "" {
		return nil, errors.New("it is not a file that `cachesync checkpoint export` wrote, or it has been changed")
	}
	return func(ctx context.Context, l *cdc.Locator) (found checkpoint.Checkpoint, err error) {
		if at.Server == l.Present.Server.ID && at.Position.File != "" {
			found, err = l.ByPosition(ctx, at.Position)
		} else {
			err = fmt.Errorf("the checkpoint is of another server (%s), and has no GTIDs to find it by", at.Server)
		}
		if err != nil && at.GTID != "" {
			return l.ByGTID(ctx, at.GTID)
		}
		return found, err
	}, nil
}
