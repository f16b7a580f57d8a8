// Members of at::Tensor that are operators, but have no schema. This is a part of the class's body.

Tensor operator-() const;
Tensor operator~() const;
Tensor& operator+=(const Tensor& other);
Tensor& operator+=(const at::Scalar& other);
Tensor& operator-=(const Tensor& other);
Tensor& operator-=(const at::Scalar& other);
Tensor& operator*=(const Tensor& other);
Tensor& operator*=(const at::Scalar& other);
Tensor& operator/=(const Tensor& other);
Tensor& operator/=(const at::Scalar& other);
Tensor& operator&=(const Tensor& other);
Tensor& operator|=(const Tensor& other);
Tensor& operator^=(const Tensor& other);

Tensor index(at::ArrayRef<at::indexing::TensorIndex> indices) const;
Tensor index(::std::initializer_list<at::indexing::TensorIndex> indices) const;
Tensor& index_put_(at::ArrayRef<at::indexing::TensorIndex> indices, const Tensor& value);
Tensor& index_put_(at::ArrayRef<at::indexing::TensorIndex> indices, const at::Scalar& value);
Tensor& index_put_(::std::initializer_list<at::indexing::TensorIndex> indices, const Tensor& value);
Tensor& index_put_(::std::initializer_list<at::indexing::TensorIndex> indices, const at::Scalar& value);

// Without these, the dimension would be taken for `bool unbiased`.
Tensor var(int dim) const;
Tensor std(int dim) const;
