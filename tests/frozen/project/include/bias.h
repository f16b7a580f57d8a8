#pragma once
namespace ns { __constant__ float bias; }
