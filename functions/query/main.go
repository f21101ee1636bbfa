// Command query is the Lambda function that answers queries.
package main

import (
	"github.com/siltdb/silt/shared/app"
	"github.com/siltdb/silt/shared/app/function"
	"github.com/siltdb/silt/shared/app/queryapp"
)

func main() {
	function.Start(func(a *app.App) (function.Job, error) {
		_, err := queryapp.Mount(a, nil)
		return nil, err
	})
}
