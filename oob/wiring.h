/* This connects the layers. It gives each its hooks, and so holds the order in which the modules hear of an
 * event, and the list of which module takes which message. */
#pragma once

struct oob;

void wiring_connect(struct oob *oob);
