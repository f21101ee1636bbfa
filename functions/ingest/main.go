// Command ingest is the Lambda function that takes writes.
package main

import (
	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/app/function"
	"github.com/siltdb/silt/shared/app/ingestapp"
)

func main() {
	function.Start(func(a *app.App) (function.Job, error) {
		ingestapp.Mount(a, func() {})
		return nil, nil
	})
}
